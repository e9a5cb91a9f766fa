"""Tables: reading and writing them, and predicting their cells."""
