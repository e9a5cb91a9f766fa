"""Excel workbooks: reading a sheet, writing a new one, and amending one in place."""
