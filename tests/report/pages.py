"""Reading a report's file."""

import base64
import html
import re
from pathlib import Path


def words(path):
    return html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", "", Path(path).read_text("utf-8"), flags=re.DOTALL))


def pictures_text(path):
    pictures = re.findall(r"base64,([^\"]*)", Path(path).read_text("utf-8"))
    drawn = "".join(base64.b64decode(picture).decode() for picture in pictures)
    return html.unescape(" ".join(re.findall(r"<text[^>]*>([^<]*)", drawn)))
