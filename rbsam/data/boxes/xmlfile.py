"""XML that a stranger may have written."""

from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree


def parse_xml(file: IO[bytes]) -> Element:
    """The root element, with the namespaces taken off all tags. Entities are refused."""
    try:
        root = ElementTree.parse(file).getroot()
    except DefusedXmlException:
        raise ValueError("it declares XML entities, which are not safe to expand") from None
    except (ParseError, LookupError) as error:
        raise ValueError(f"it is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def text_of(element: Element, path: str = ".") -> str:
    """The text of an element, or of the child at `path`; empty if there is none."""
    return (element.findtext(path) or "").strip()
