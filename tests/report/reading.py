import html
import re

from partita.reports.html.write import write_report


def write(project, path=None):
    path = path or project.folder / "report.html"
    with project.open() as workspace:
        write_report(workspace, path)
    return path


def section(project, name):
    """The words of one section of a new report, as they read without scripts."""
    [markup] = re.findall(f'<section id="-{name}">(.*?)</section>', write(project).read_text(), re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())
