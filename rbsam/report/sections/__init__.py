"""One function for each section of the report: it takes `ReportInputs` and returns a `Section`.

A function raises `Unavailable` if the inputs cannot support its study. Its name is the study's
name in report.json and on the page.
"""
