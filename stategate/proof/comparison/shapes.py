"""Whether one version's class takes a value that the other's refuses, going by their types."""

import dataclasses
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from enum import Enum
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import AfterValidator, BaseModel, TypeAdapter, ValidationError, WithJsonSchema
from pydantic.fields import FieldInfo

from stategate.graph.markers import Bound, Confidence, Entity, Mark, Origin
from stategate.proof import validation
from stategate.proof.comparison.versions import Pair, Version
from stategate.proof.symbols import is_verbatim

_MARKERS = (Mark, Entity, Bound, Origin, Confidence, WithJsonSchema)
_FLOORS = ("gt", "ge", "min_length")
_RANGES = (*_FLOORS, "lt", "le", "max_length")
_LIMITS = (*_RANGES, "decimal_places", "max_digits")
_DEMANDS = (*_LIMITS, "pattern", "multiple_of", "strict")
_WORDING = ("title", "json_schema_extra", "use_attribute_docstrings")


@dataclass(frozen=True)
class _Option:
    """One of the kinds of value that a field may hold."""

    kind: Any
    demands: tuple[tuple[str, Any], ...]  # such as ("le", 500), which only refuse values
    others: tuple[Any, ...]  # such as validators, which may do anything


def is_model(kind: Any) -> bool:
    return _is_class(kind, BaseModel)


class Shapes:
    def __init__(self, pair: Pair, *, of_facts: bool = False) -> None:
        self.pair, self.of_facts = pair, of_facts  # a fact's further field allows nothing
        self._open: set[tuple[type, type]] = set()

    def field_fits(self, wide: FieldInfo, narrow: FieldInfo, *, ranges: bool = True) -> bool:
        return self._fits(_options_of(wide), _options_of(narrow), ranges)

    def differs_in_range(self, wide: type[BaseModel], narrow: type[BaseModel], name: str) -> bool:
        """Only its bounds are wider, and the solver can weigh those against the guards."""
        fields = wide.model_fields[name], narrow.model_fields[name]
        if self.field_fits(*fields) or not self.field_fits(*fields, ranges=False):
            return False
        mine, theirs = map(_options_of, fields)
        places = {dict(each.demands).get("decimal_places") for each in (*mine, *theirs)}
        kinds = [each.kind for each in (*mine, *theirs)]
        names = [name for name, _ in theirs[0].demands]
        return (
            kinds in ([int, int], [Decimal, Decimal], [str, str])
            and len(places) == 1
            and len(names) == len(set(names))
            and is_verbatim(wide, name)
            and is_verbatim(narrow, name)
        )

    def validators_fit(self, wide: type[BaseModel], narrow: type[BaseModel]) -> bool:
        like, other = self.pair.wide.like, self.pair.narrow.like
        mine, theirs = _validators(self.pair.wide, wide), _validators(self.pair.narrow, narrow)
        configs = [
            {k: v for k, v in sorted(each.model_config.items()) if k not in _WORDING}
            for each in (wide, narrow)
        ]
        has_code = bool(theirs) or any(map(validation.has_hooks, (wide, narrow)))
        return (
            [each for each, is_check in mine.items() if each in theirs or not is_check] == [*theirs]
            and like.value(configs[0]) == other.value(configs[1])
            and not (has_code and like.behaviour(wide) != other.behaviour(narrow))
        )

    def same_default(self, wide: FieldInfo, narrow: FieldInfo) -> bool:
        mine, theirs = ([each.default, each.default_factory] for each in (wide, narrow))
        is_same = self.pair.wide.like.value(mine) == self.pair.narrow.like.value(theirs)
        return is_same or wide.is_required()

    def _fits(self, wide: list[_Option], narrow: list[_Option], ranges: bool = True) -> bool:
        return all(any(self._option_fits(a, b, ranges) for b in narrow) for a in wide)

    def _option_fits(self, wide: _Option, narrow: _Option, ranges: bool) -> bool:
        theirs = [self.pair.narrow.like.value(each) for each in narrow.others]
        mine = [
            text
            for each in wide.others
            if (text := self.pair.wide.like.value(each)) in theirs
            or not (isinstance(each, AfterValidator) and _only_checks(each.func, [wide.kind]))
        ]
        if mine != theirs:
            return False
        if get_origin(wide.kind) is Literal and type(get_args(wide.kind)[0]) is narrow.kind:
            with suppress(ValidationError):
                kind: Any = Annotated[narrow.kind, FieldInfo(**dict(narrow.demands))]
                TypeAdapter(kind).validate_python(*get_args(wide.kind))
                return True
            return False
        asked = (each for each in narrow.demands if ranges or each[0] not in _RANGES)
        is_met = all(_meets(wide, narrow, *each) for each in asked)
        return is_met and self._kind_fits(wide.kind, narrow.kind)

    def _kind_fits(self, wide: Any, narrow: Any) -> bool:
        if is_model(wide) and is_model(narrow):
            return self._model_fits(wide, narrow)
        if _is_class(wide, Enum) and _is_class(narrow, Enum):
            is_open = validation.has_hooks(wide)  # it may take other values than its members'
            is_same = self.pair.wide.like.value(wide) == self.pair.narrow.like.value(narrow)
            return is_same or (not is_open and _members(wide).items() <= _members(narrow).items())
        origin, mine, theirs = get_origin(wide), get_args(wide), get_args(narrow)
        if origin not in (None, Literal) and origin is get_origin(narrow):
            pairs = zip(mine, theirs, strict=False)
            fits = (self._fits([*_options(a, ())], [*_options(b, ())]) for a, b in pairs)
            return len(mine) == len(theirs) and all(fits)
        return self.pair.wide.like.value(wide) == self.pair.narrow.like.value(narrow)

    def _model_fits(self, wide: type[BaseModel], narrow: type[BaseModel]) -> bool:
        if (wide, narrow) in self._open:
            return True
        self._open.add((wide, narrow))
        mine, theirs = wide.model_fields, narrow.model_fields
        fits = (self.of_facts or mine.keys() == theirs.keys()) and all(
            self.field_fits(mine[name], theirs[name])
            and self.same_default(mine[name], theirs[name])
            for name in mine.keys() & theirs.keys()
        )
        self._open.remove((wide, narrow))
        return fits and self.validators_fit(wide, narrow)


def layout(field: FieldInfo) -> Any:
    """Equal for two fields whose unknowns, if they have the same name, have the same meaning."""

    def of(options: list[_Option], outer: tuple[type, ...]) -> Any:
        return [[kind(e.kind, outer), dict(e.demands).get("decimal_places")] for e in options]

    def kind(each: Any, outer: tuple[type, ...]) -> Any:
        if is_model(each) and each not in outer:
            fields = each.model_fields.items()
            return each.__name__, {name: of(_options_of(f), (*outer, each)) for name, f in fields}
        if _is_class(each, Enum):
            return [*_members(each).items()]
        if get_origin(each) in (None, Literal):
            return repr(each)
        return get_origin(each), [of([*_options(x, ())], outer) for x in get_args(each)]

    return of(_options_of(field), ())


def described(field: FieldInfo) -> str:
    def one(option: _Option) -> str:
        kind = option.kind
        name = kind.__name__ if _is_class(kind, object) else re.sub(r"\w+\.", "", repr(kind))
        name = repr(*get_args(kind)) if get_origin(kind) is Literal else name
        details = [*_members(kind)] if _is_class(kind, Enum) else []
        details += [f"{key}={value}" for key, value in option.demands]
        return f"{name}({', '.join(details)})" if details else name

    return " | ".join(map(one, _options_of(field)))


def _options_of(field: FieldInfo) -> list[_Option]:
    return list(_options(field.annotation, tuple(field.metadata)))


def _options(kind: Any, marks: tuple[Any, ...]) -> Iterator[_Option]:
    origin, arguments = get_origin(kind), get_args(kind)
    if type(kind).__name__ == "TypeAliasType" and kind.__name__ not in repr(kind.__value__):
        yield from _options(kind.__value__, marks)
    elif origin is Annotated:
        yield from _options(arguments[0], (*arguments[1:], *marks))
    elif origin in (Union, UnionType):
        yield from (option for each in arguments for option in _options(each, marks))
    else:
        parts = [part for each in marks for part in _parts(each)]
        demands = tuple(each for each in parts if isinstance(each, tuple) and each[0] in _DEMANDS)
        others = tuple(each for each in parts if not any(each is demand for demand in demands))
        for each in [Literal[value] for value in arguments] if origin is Literal else [kind]:
            yield _Option(each, demands, others)


def _parts(mark: Any) -> Iterator[Any]:
    is_pydantics = type(mark).__module__.partition(".")[0] in ("annotated_types", "pydantic")
    if isinstance(mark, FieldInfo):
        yield from (part for each in mark.metadata for part in _parts(each))
    elif isinstance(mark, (*_MARKERS, str)):
        return
    elif is_pydantics and not hasattr(mark, "func"):
        is_data = dataclasses.is_dataclass(mark)
        names = [each.name for each in dataclasses.fields(mark)] if is_data else vars(mark)
        found = [(name, getattr(mark, name)) for name in names if getattr(mark, name) is not None]
        yield from found if names else [mark]
    else:
        yield mark


def _meets(wide: _Option, narrow: _Option, name: str, limit: Any) -> bool:
    """Of two demands of one name, Pydantic may enforce only the later."""
    mine, theirs = ([v for k, v in each.demands if k == name] for each in (wide, narrow))
    if mine == theirs or name not in _LIMITS:
        return mine == theirs
    family = next((each for each in (("gt", "ge"), ("lt", "le")) if name in each), (name,))
    for own, value in dict(wide.demands).items():
        if own in family and value == limit and (own == name or own in ("gt", "lt")):
            return True
        with suppress(TypeError):
            if own in family and (value > limit if name in _FLOORS else value < limit):
                return True
    return False


def _validators(version: Version, model: type[BaseModel]) -> dict[Any, bool]:
    """Each one in its order, and whether it can only refuse."""
    decorators, found = model.__pydantic_decorators__, {}
    groups = ("field_validators", "model_validators", "validators", "root_validators")
    for group in (*groups, "field_serializers", "model_serializers"):
        for each in getattr(decorators, group).values():
            function = getattr(each.func, "__func__", each.func)
            mode = getattr(each.info, "mode", "")
            key = group, mode, getattr(each.info, "fields", ()), version.like.guard(function)
            is_after = group in groups[:2] and mode == "after"
            fields = (model.model_fields.get(name) for name in key[2])
            kinds = [field.annotation if field else model for field in fields] or [model]
            found[key] = is_after and _only_checks(each.func, kinds)
    return found


def _only_checks(function: Any, kinds: Any) -> bool:
    """It hands back the value that it was given, unchanged."""
    trust = validation.of_validator(function, "after")
    return all(validation.for_kind(trust, each) is validation.Trust.FULL for each in kinds)


def _is_class(kind: Any, base: type) -> bool:
    return isinstance(kind, type) and get_origin(kind) is None and issubclass(kind, base)


def _members(kind: type[Enum]) -> dict[str, str]:
    return {each.name: repr(each.value) for each in kind}
