import pytest

from rescheduler.cluster.records.telemetry import End, Flow, Traffic
from rescheduler.errors import UserError
from rescheduler.files.traffic_table import read_traffic

HEADER = "source,destination,bytes_per_second\n"
PLAIN = HEADER + "shop/web,shop/api,5000000\nshop/api,data/db-0,1234.5\n"
FLOWS = (
    Flow(End("shop", "api"), End("data", "db-0"), 1234.5),
    Flow(End("shop", "web"), End("shop", "api"), 5e6),
)
FORMS = {
    "plain": PLAIN,
    "crlf with no last line end": PLAIN.replace("\n", "\r\n").rstrip(),
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": PLAIN.replace("1234.5", '"1.234,5"'),
    "thousands": PLAIN.replace("5000000", '"5,000,000"').replace("1234.5", "1\u00a0234.5"),
    "exponents": PLAIN.replace("5000000", "5.00E+06"),
    "padding": PLAIN.replace(",", " , "),
    "quotes": '"' + PLAIN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "title": 'sep=,\n"Traffic; May, by source\n\n' + PLAIN,
    "blank rows and comments": PLAIN.replace("\n", "\n\n,,\n# a note, or two\n"),
    "a total": PLAIN + "Total,,5001234.5\n",
    "trailing delimiters": PLAIN.replace("\n", ",\n"),
    "joined files that split a pair": (PLAIN + "\ufeff" + PLAIN)
    .replace("5000000", "2500000")
    .replace("1234.5", "617.25"),
    "other case, order and columns": (
        "Ticket,Bytes Per Second,DESTINATION,Source,Note\n"
        '#1,5000000,shop/api,Shop/Web,"two\nlines"\n#2,1234.5,data/db-0,shop/api\n'
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        path = tmp_path / "flows.csv"
        path.write_bytes(text.encode(encoding))
        return read_traffic(path)

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_flows(read, form, encoding):
    assert read(FORMS[form], encoding) == Traffic("fresh", FLOWS, source="flows.csv")


@pytest.mark.parametrize("rate", ["1\xa0234\xa0567", "1\u2019234\u2019567"])
def test_digits_grouped_in_a_windows_code_page(read, rate):
    assert read(f"{HEADER}a/a,a/b,{rate}\n", "cp1252").flows[0].bytes_per_second == 1234567


@pytest.mark.parametrize(
    ("delimiter", "rate", "other", "meant"),
    [
        (",", "1.234", "7", 1.234),
        (";", "1,234", "2,5", 1.234),
        (";", "1,234", "2.5", 1234),
        (";", "1.234", "1.000.000", 1234),
        (",", "1.234", '"2,5"', 1234),
        (";", "0,125", "7", 0.125),
    ],
)
def test_other_rows_settle_a_number_that_reads_two_ways(read, delimiter, rate, other, meant):
    rows = [HEADER.strip().split(","), ["a/a", "a/b", rate], ["a/c", "a/d", other]]
    assert read("\n".join(map(delimiter.join, rows))).flows[0].bytes_per_second == meant


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('a/a,a/b,"1,234"', "may mean 1.234 or 1234"),
        ("a/a,a/b,1,5", "more cells than the header"),
        ("a/a,a/b,-5", "negative"),
        ("a/a,a/b,1e999", "too large"),
        ("a/a,a/b,inf", "not a finite number"),
        ("a/a,a/b,NaN", "not a finite number"),
        ("a/a,a/b,5 Mb", "not a finite number"),
        ("a/a,a/b,1.2.3", "not a finite number"),
        ("a/a,a/b", "not a finite number"),
        ("web,a/b,1", "source 'web' is not namespace/name"),
        ("total,a/b,1", "source 'total' is not namespace/name"),
        ("a/a,,1", "destination '' is not namespace/name"),
        ('a/a,a/b,"1', "quote is never closed"),
    ],
)
def test_a_bad_row_names_its_line(read, row, cause):
    with pytest.raises(UserError, match=f"flows.csv, line 5: .*{cause}"):
        read(f"Title\n{HEADER}a/c,a/d,7\n\n{row}\na/e,a/f,7\n")


def test_a_point_before_three_digits_is_ambiguous_among_semicolons(read):
    with pytest.raises(UserError, match=r"line 2: .*may mean"):
        read(HEADER.replace(",", ";") + "a/a;a/b;5.000\n")


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("a/a,a/b,1", "no header"),
        ("source;destination;bits_per_second", "lacks bytes_per_second"),
        ("source,source,destination,bytes_per_second", "source twice"),
    ],
)
def test_a_bad_header_says_what_it_needs(read, header, cause):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read(f"\n{header}\n")


@pytest.mark.parametrize("text", ["", "\n", HEADER, HEADER + ",,\n"])
def test_no_rows_is_not_the_same_as_no_traffic(read, text):
    traffic = read(text)
    assert traffic.state == "empty"
    assert "has no rows" in traffic.warnings[0]


def test_rows_of_zero_are_no_traffic(read):
    assert read(HEADER + "a/a,a/b,0\n") == Traffic("fresh", source="flows.csv")
