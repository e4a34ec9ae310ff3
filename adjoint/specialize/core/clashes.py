"""What to wish for, should a value be used that could not be merged across the paths of a branch or a loop."""

from __future__ import annotations

from adjoint.ir.nodes import Pack
from adjoint.specialize.core.columns import boxes_in
from adjoint.specialize.core.plans import Form, Wish, pooling, site_of
from adjoint.specialize.core.state import Specialiser
from adjoint.specialize.core.values import CONFLICT, Box, Held, Ref, Row, Template, entries, is_pack


def note_clash(s: Specialiser, box: Box, template: Template, *paths: Template) -> None:
    if _has_conflict(template):
        s.remedies.setdefault(box, []).extend(_remedies(s, paths))


def _has_conflict(template: Template) -> bool:
    if isinstance(template, Held):
        return template.box is None and template.state is CONFLICT
    return template is CONFLICT or (isinstance(template, Pack) and any(x is CONFLICT for x in template.items))


def _remedies(s: Specialiser, paths: tuple[Template, ...]) -> list[Wish]:
    held = [x for x in paths if isinstance(x, Held)]
    tops = [x.box for x in held if isinstance(x.box, Box)]
    forms = {(x.cls, *entries(x.state)) if is_pack(x.state, dict) else x.cls for x in held}
    if len(forms) > 1 and (dicts := [top for top in tops if top.cls is dict and top.origin]):
        return [(Form.KEYED, site_of(top.origin)) for top in dicts]
    # Objects in a pool can be merged with each other, and with None.
    boxes = [inner for path in paths for inner in boxes_in(path) if inner.cls is not list]
    wishes = [wish for inner in boxes for wish in pooling(inner)]
    if any(isinstance(x, Row) or is_pack(x, Ref) for x in paths):
        wishes += [*s.pooled_lists(), *(wish for top in tops if top.cls is list for wish in pooling(top))]
    return wishes
