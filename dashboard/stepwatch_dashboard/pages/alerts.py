"""Where alerts go, and what became of them."""

from dash import html

from stepwatch_dashboard.pages.sheet import Content, Sheet


def draw(sheet: Sheet) -> Content:
    sheet.title = "Alerts"
    return [html.H1("Alerts"), sheet.live("destinations", None)]
