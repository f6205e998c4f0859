import errno
import os
import re

import pytest

from partita.core.errors import PartitaError, UsageError
from tests.report.reading import write


def test_the_file_names_no_address_and_its_policy_allows_no_request(shop):
    page = write(shop).read_text()

    assert "://" not in page
    assert re.findall(r'(?:src|href)="([^#][^"]*)"', page) == ["data:,"]
    assert "content=\"default-src 'none'; style-src 'sha256-" in page


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("models", "it is a folder"),
        ("absent/report.html", "there is no folder"),
        ("rates.csv/report.html", "there is no folder"),
        ("rates.csv", "is not a report"),
    ],
)
def test_a_bad_path_is_refused_by_name(shop, output, cause):
    with pytest.raises(UsageError, match=f"{output}: .*{cause}"):
        write(shop, shop.folder / output)

    assert (shop.folder / "rates.csv").read_text() == "rate\n1\n"


def test_a_pipe_is_not_replaced_by_a_file(shop):
    os.mkfifo(shop.folder / "pipe.html")

    with pytest.raises(UsageError, match="is not a report"):
        write(shop, shop.folder / "pipe.html")


def test_a_name_too_long_for_the_disk_is_an_error_with_a_remedy(shop):
    with pytest.raises(PartitaError, match="cannot be written: File name too long"):
        write(shop, shop.folder / ("r" * 300))


def test_a_report_of_any_name_is_replaced_through_its_link_and_keeps_its_permissions(shop):
    report, link = write(shop, shop.folder / "latest"), shop.folder / "link"
    report.chmod(0o600)
    link.symlink_to(report)
    shop.run()

    write(shop, link)

    assert link.is_symlink()
    assert "Up to date" in report.read_text()
    assert report.stat().st_mode & 0o777 == 0o600


def test_a_full_disk_leaves_the_old_report_and_no_litter(shop, monkeypatch, tmp_path):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "site").mkdir()
    report = write(shop, tmp_path / "site" / "index.html")
    report.write_text("old")
    monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(PartitaError, match="the report cannot be written: No space left"):
        write(shop, report)

    assert [path.read_text() for path in report.parent.iterdir()] == ["old"]
