"""Make files in each format, for the readers' tests and benchmark."""

import csv
import io
import tarfile
import zipfile
from html import escape

import docx
import openpyxl
import pyarrow as pa


def delimited(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([list(rows[0]), *map(dict.values, rows)])
    return text.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved := io.BytesIO())
    return saved.getvalue()


def columnar(rows, writer):
    table = pa.Table.from_pylist(rows)
    with writer(saved := io.BytesIO(), table.schema) as out:
        out.write_table(table)
    return saved.getvalue()


def zipped(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return saved.getvalue()


def tarred(files):
    """Bytes are a file's content, and a text is where a link leads."""
    with tarfile.open(fileobj=(saved := io.BytesIO()), mode="w") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname, content = tarfile.SYMTYPE, content, b""
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return saved.getvalue()


def html(paragraphs):
    body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
    return f"<html><body><article>{body}</article></body></html>"


def pdf(pages):
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}"
        f"/Kids[{' '.join(f'{4 + 2 * n} 0 R' for n in range(len(pages)))}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>",
    ]
    for text in pages:
        lines = (line.encode("cp1252", "replace").hex() for line in text.split("\n"))
        drawn = "BT /F 4 Tf 6 TL 20 700 Td " + "".join(f"<{line}> Tj T* " for line in lines) + "ET"
        objects += [
            "<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>"
            f"/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawn)}>>stream\n{drawn}\nendstream",
        ]
    body = "".join(f"{n} 0 obj\n{text}\nendobj\n" for n, text in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer<</Root 1 0 R>>\n%%EOF"


def word(paragraphs, document=None):
    document = document or docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(saved := io.BytesIO())
    return saved.getvalue()


def epub(chapters):
    """The chapters lie in the file backwards: only the spine gives their order."""
    numbers = range(len(chapters))
    items = "".join(f'<item id="c{n}" href="text/c%20{n}.xhtml"/>' for n in reversed(numbers))
    spine = "".join(f'<itemref idref="c{n}"/>' for n in numbers)
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as book:
        book.writestr("META-INF/container.xml", '<c><rootfile full-path="o/p.opf"/></c>')
        book.writestr("o/p.opf", f'<package xmlns="urn:x">{items}{spine}</package>')
        for n in reversed(numbers):
            book.writestr(f"o/text/c {n}.xhtml", chapters[n])
    return saved.getvalue()
