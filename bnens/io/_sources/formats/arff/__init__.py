"""Weka's ARFF format: quoting, comments, sparse rows, row weights, dates and strings."""

from bnens.io._sources.formats.arff.source import ArffSource

__all__ = ["ArffSource"]
