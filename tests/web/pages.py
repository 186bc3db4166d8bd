"""Page queries and report generation for the browser tests."""

from tests.commands import run_command


def read_chart(page, name="front-chart"):
    """Wait for a chart, and return its lines as lists of points with `x` and `y`."""
    page.wait_for_function("(name) => window.Chart?.getChart(name)", arg=name)
    return page.evaluate("(name) => Chart.getChart(name).data.datasets.map((d) => d.data)", name)


def read_axis(page, name="front-chart"):
    """Return a chart's axis type and the length of each line."""
    lengths = [len(line) for line in read_chart(page, name)]
    return page.get_attribute(f"#{name}", "data-axis"), lengths


def fits_viewport_width(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def write_report(state_directory, tmp_path, *options):
    result = run_command("report", state_directory, "-o", tmp_path / "report.html", *options)
    assert result.status == 0, result.log
    return tmp_path / "report.html"
