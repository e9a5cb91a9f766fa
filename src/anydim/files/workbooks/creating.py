"""A new workbook of one sheet."""

import io

import pandas as pd

from anydim.files.workbooks.capacity import check_size, escaped


def written(frame: pd.DataFrame) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import WriteOnlyCell

    check_size(len(frame) + 1, frame.shape[1])
    # All is checked first, since a sheet that is left half written complains when it is collected.
    rows = [
        [escaped(v, column, line) if isinstance(v, str) else v for column, v in enumerate(row, 1)]
        for line, row in enumerate([frame.columns, *frame.itertuples(index=False)], 1)
    ]
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet("predictions")

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(page, value)
        text.data_type = "s"  # or a leading "=" would make it a formula
        return text

    for row in rows:
        page.append([cell(value) for value in row])
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()
