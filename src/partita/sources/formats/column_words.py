"""Words that usually name a column, and seldom fill a cell."""

import re

_WORDS = re.compile(
    "account|address|amount|area|branch|brand|categor(y|ie)|city|class|client|code|colou?r|comment|company|contact|cost"
    "|country|county|currency|customer|date|definition|department|dept|description|detail|division|e?mail|employee"
    "|field|group|id|item|key|label|language|level|location|manager|meaning|method|model|month|name|note|number|office"
    "|owner|parameter|person|phone|position|postcode|price|priority|product|project|qty|quantity|reason|ref|reference"
    "|region|remark|role|segment|setting|shop|site|size|sku|source|state|status|store|supplier|surname|team|term"
    "|territory|title|town|type|unit|user|value|vendor|warehouse|year|zone"
    "|abteilung|artikel|bezeichnung|kunde|land|lieferant|ort|stadt|adresse|fournisseur|nom|pays|produit|ville"
    "|ciudad|cliente|nombre|producto|proveedor"
)
_WORD = re.compile(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])")
_PROPER_NAME = re.compile(r"\w (City|Town|County|State|Group|Company|Store|Shop)$")
_PHRASE = re.compile(r" (at|by|for|from|in|of|on|to|with) ")
_ROLE_OR_PLACE = re.compile(r"(?i)(branch|manager|office|owner|shop|store|team|warehouse)$")
_MOST_WORDS = 3


def is_column_word(text: str) -> bool:
    """By its last word, as in `Store name` or `productId`."""
    words = [word.lower() for word in _WORD.findall(text)]
    if not 0 < len(words) <= _MOST_WORDS or re.search(r"[\d@]", text):
        return False
    if _PROPER_NAME.search(text) or _PHRASE.search(text):
        return False
    return bool(_WORDS.fullmatch(words[-1]) or _WORDS.fullmatch(words[-1].removesuffix("s")))


def is_only_column_word(text: str) -> bool:
    """Not one that also fills the cells of a list of staff, as `Project Manager` and `Warehouse` do."""
    return is_column_word(text) and not _ROLE_OR_PLACE.search(text)
