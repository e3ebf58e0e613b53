"""Read a source's files, of any format, into shards of documents.

`listing` finds the files, and `selection` gives each a format and a split, which `held_out_path`
may change. `plan` divides them into jobs. In a `job`, one of the `readers` turns a file into rows.
They pass through `nested`, `where` and `maps`, `documents` turns them into documents, and `writer`
stores those. `unread` accounts for the columns that are left over.
"""
