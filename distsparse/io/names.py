"""What the names of columns and arrays say about them, and how names are quoted in messages."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

FORMULA_ERRORS = {"#ref!", "#value!", "#div/0!", "#name?", "#num!", "#null!", "#spill!", "#calc!"}
# A spreadsheet runs text that begins so as a formula, unless it is a plain number.
FORMULA = r"(\s*[=+\-@＝＋－＠]|[\t\r])"

_SURE_LABELS = {"label", "labels", "class", "classes", "target", "targets", "classlabel"}
_LIKELY_LABELS = {
    *("y", "gnd", "category", "species", "diagnosis", "outcome", "group", "type", "digit"),
    *("variety", "cultivar", "kind", "phenotype", "subtype", "categorie", "kategorie"),
    *("celltype", "classname", "truth", "klasse", "classe", "clase", "etiquette", "etiqueta"),
}
_REMARKS = {"note", "notes", "comment", "comments", "remark", "remarks", "description", "date"}
_TEXTS = {
    *("text", "texts", "sentence", "message", "review", "question", "description", "headline"),
    *("tweet", "body", "content", "abstract", "summary", "utterance", "query", "document"),
}
_SPLITS = {"split", "fold", "kfold", "partition", "subset", "istrain", "istest", "traintest"}
_IDS = {
    *("id", "ids", "sample", "samples", "sampleid", "sampleids", "samplename", "name", "index"),
    *("idx", "patient", "patientid", "subject", "subjectid", "file", "filename", "path", "barcode"),
    *("row", "rowid", "rownames", "nr", "uid", "uuid", "identifier", "unnamed0", "indexlevel0"),
    *("node", "vertex", "cellid", "nulldaskindex"),
}
SPLIT = re.compile(
    r"(?i)(?:^|/|^\w+=|(?<=[a-z])[-_])(train|test|val|dev)(?:ing|id|idation)?(?=[-_./]|$)"
)
_ID_WORD = re.compile(r"(?i:(^|[\W_])id$|^id[\W_]|(sample|patient|serial|row)[\W_]*n(o|umber)\.?$)")
_CAMEL_CASE_ID = re.compile(r"[a-z]I[dD]$")


def folded(name: object) -> str:
    """A name without the differences of case, spacing and Unicode form that people ignore."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def letters_of(name: object) -> str:
    """A name's letters and digits alone, without accents: "Cell_type" is "celltype"."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", str(name)).casefold()))


def surely_names_labels(name: object) -> bool:
    return letters_of(name) in _SURE_LABELS


def may_name_labels(name: object) -> bool:
    """Whether it is a name such as "label", "species" or "class_id"."""
    letters = letters_of(name).removesuffix("id")
    return letters in _SURE_LABELS or letters in _LIKELY_LABELS


def names_map(name: object) -> bool:
    """Whether a raster with this name, such as "labels" or "indian_pines_gt", holds labels."""
    is_truth = re.search(r"(^|[\W_])(gt|ground.?truth|labels?)$", str(name), re.IGNORECASE)
    return bool(is_truth) or may_name_labels(name)


def names_remarks(name: str) -> bool:
    return letters_of(name) in _REMARKS


def names_text(name: str) -> bool:
    return letters_of(name) in _TEXTS


def names_split(name: str) -> bool:
    """Whether it is a name for the column that divides training rows from test rows."""
    return letters_of(name) in _SPLITS


def names_ids(name: str) -> bool:
    if letters_of(name) in _IDS:
        return True
    is_id = _ID_WORD.search(name) or _CAMEL_CASE_ID.search(name)
    return bool(is_id) and not may_name_labels(name)


def split_named(name: str | None) -> str | None:
    """One of "train", "test", "val" and "dev", if the name is that of a split."""
    found = SPLIT.fullmatch(name or "")
    return found[1].lower() if found else None


def stem_and_ending(name: str) -> tuple[str, str]:
    """("label", "big_cat") for "label_big_cat", as one-hot columns are named."""
    stem, *ending = re.split(r"[\W_]+|(?=\d+$)", name, maxsplit=1)
    return stem, "".join(ending)


def find_name(names: Sequence[str | None], wanted: str | None) -> int | None:
    """A column by its name, its number from 1, "first" or "last". None stands for an empty one."""
    if not wanted:
        return None
    for spell in (str, folded):
        if spell(wanted) in (spelled := [spell(name or "") for name in names]):
            return spelled.index(spell(wanted))
    if wanted in ("first", "last"):
        used = [position for position, name in enumerate(names) if name is not None]
        return (min if wanted == "first" else max)(used, default=None)
    return int(wanted) - 1 if wanted.isdecimal() and 0 < int(wanted) <= len(names) else None


def quoted(value: object) -> str:
    """Users' text for a message: short, and with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= 60 else f"{text[:57]}...")


def listed(values: Iterable[object], limit: int = 5) -> str:
    values = list(values)
    more = f" and {len(values) - limit:,} more" if len(values) > limit else ""
    return ", ".join(map(quoted, values[:limit])) + more


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith('s') else 's'}"
