"""The frozen dataclass and pytree that envs and vector envs are built on."""

import copy
import dataclasses
import functools
import inspect
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np

from jaxenv.core.annotations import ARRAY_TYPES, annotations_of, fits, is_real_array
from jaxenv.core.suggest import suggestion

_SCALAR_TYPES: dict[Any, type] = {name: kind for kind in (float, int, bool, str) for name in (kind, kind.__name__)}


def field(*, static: bool | None = None, **options: Any) -> Any:
    """Like `dataclasses.field`, and says whether the field is static.

    A static field is part of the compiled program, so it may decide shapes and Python branches. Any other
    field is a leaf: a new value compiles nothing, and `grad`, `per_env` and `randomize` reach it.

        class Maze(jaxenv.Env):
            wall_height: float = jaxenv.field(default=2.0, static=True)
            num_coins: int = jaxenv.field(default=3, static=False)
    """
    return dataclasses.field(metadata={**options.pop("metadata", {}), "static": static}, **options)


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field, dataclasses.field))
class Struct:
    """Makes each subclass a frozen dataclass, and a pytree of the fields that are not static."""

    __dataclass_fields__: ClassVar[dict[str, dataclasses.Field[Any]]]
    _has_own_repr: ClassVar[bool] = False

    def __init_subclass__(cls, *, plain: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if plain:
            return
        _redeclare_inherited_fields(cls)
        _allow_unhashable_defaults(cls)
        dataclasses.dataclass(frozen=True, eq=False, repr=not cls._has_own_repr)(cls)
        _check_after_init(cls)
        jax.tree_util.register_pytree_with_keys(cls, _flatten, functools.partial(_unflatten, cls))

    def replace(self, **changes: Any) -> Self:
        """A copy with other values for some fields."""
        return dataclasses.replace(self, **changes)

    def __check_init__(self) -> None:
        """Refuse bad values. Every class's method runs, from the base on, so none needs no `super()`."""

    def _settle_defaults(self, given: Collection[str]) -> None:
        """Fill in defaults that depend on other fields. `given` names those that the caller has set."""

    def _fields_forced_static(self) -> Iterable[str]:
        """Fields that are static whatever their type, unless they are declared otherwise."""
        return ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and by_value(field_values(self)) == by_value(field_values(other))

    def __hash__(self) -> int:
        return hash((type(self), by_value(field_values(self))))


def static_names(struct: Struct) -> frozenset[str]:
    names: frozenset[str] = vars(struct)["_static_names"]
    return names


def declared_static(spec: dataclasses.Field[Any]) -> bool | None:
    return spec.metadata.get("static")


def with_fields(struct: Any, values: Mapping[str, Any]) -> Any:
    """Like `replace`, for values that are known to be good: nothing is checked, and what is static stays so.

    A name like "env.gravity" reaches into a field.
    """
    changed = object.__new__(type(struct))  # Not a copy, which would bring cached properties along.
    vars(changed).update(field_values(struct), _static_names=static_names(struct))
    vars(changed).update(own_values(struct, values, with_fields))
    return changed


def own_values(struct: Any, values: Mapping[str, Any], change: Callable[[Any, dict[str, Any]], Any]) -> dict[str, Any]:
    """Values for the struct's own fields. Those under dotted names go into the fields that hold them, by `change`."""
    own = {name: value for name, value in values.items() if "." not in name}
    for holder in {name.partition(".")[0] for name in values.keys() - own.keys()}:
        inner = {name.removeprefix(f"{holder}."): x for name, x in values.items() if name.startswith(f"{holder}.")}
        own[holder] = change(own.get(holder, getattr(struct, holder)), inner)
    return own


def check_field_names(cls: type[Struct], names: Iterable[str]) -> None:
    known = [spec.name for spec in dataclasses.fields(cls)]
    for name in names:
        if name not in known:
            hint = suggestion(name, [each for each in known if not each.startswith("_")])
            # Python's own words are for callers such as TorchRL, which then try again without the keyword.
            usual = f"(It got an unexpected keyword argument {name!r}.)"
            raise TypeError(f"{cls.__name__} has no parameter {name!r}. {hint} {usual}")


def _redeclare_inherited_fields(cls: type[Struct]) -> None:
    """Let `name = value` in a subclass set an inherited field's default and keep the rest of its declaration."""
    annotations = inspect.get_annotations(cls)
    bases = [base for base in reversed(cls.__mro__) if dataclasses.is_dataclass(base)]
    for name, inherited in {spec.name: spec for base in bases for spec in dataclasses.fields(base)}.items():
        if name not in vars(cls) or isinstance(vars(cls)[name], dataclasses.Field):
            continue
        if "ClassVar" in str(annotations.get(name)):  # The subclass makes it a constant.
            continue
        if isinstance(vars(cls)[name], property | functools.cached_property):
            raise TypeError(f"{cls.__name__}.{name} is a field, so it cannot be a property. Give it a value.")
        annotations.setdefault(name, inherited.type)
        override = copy.copy(inherited)
        override.default, override.default_factory = vars(cls)[name], dataclasses.MISSING
        setattr(cls, name, override)
    cls.__annotations__ = annotations


def _allow_unhashable_defaults(cls: type[Struct]) -> None:
    """Dataclasses refuse an array as a default, lest instances change a shared one. These are frozen."""
    for name, annotation in inspect.get_annotations(cls).items():
        declared = vars(cls).get(name)
        spec: Any = declared if isinstance(declared, dataclasses.Field) else dataclasses.field(default=declared)
        if not isinstance(spec.default, Hashable) and "ClassVar" not in str(annotation):
            spec.default_factory, spec.default = functools.partial(copy.copy, spec.default), dataclasses.MISSING
            setattr(cls, name, spec)


def _check_after_init(cls: type[Struct]) -> None:
    """Wrap `__init__`, which leaves `__post_init__` to the subclass."""
    init = cls.__init__

    @functools.wraps(init)
    def checked_init(self: Struct, *args: Any, **kwargs: Any) -> None:
        check_field_names(cls, kwargs)
        init(self, *args, **kwargs)
        self._settle_defaults(kwargs)
        _settle_fields(self)

    cls.__init__ = checked_init  # type: ignore[assignment, method-assign]


def _settle_fields(struct: Struct) -> None:
    """Check the fields' values and decide, once, which are static."""
    specs = dataclasses.fields(struct)
    extra = vars(struct).keys() - {spec.name for spec in specs}
    if extra:
        raise TypeError(
            f"{type(struct).__name__} stores {min(extra)!r} beside its fields, where it would go stale when a field "
            "changes. Compute it from the fields in a property."
        )
    vars(struct).update({spec.name: _checked_value(struct, spec) for spec in specs})
    forced = set(struct._fields_forced_static())
    names = frozenset(spec.name for spec in specs if _is_static(spec, getattr(struct, spec.name), spec.name in forced))
    for name in names:
        if is_traced(getattr(struct, name)):
            raise traced_static_error(struct, name)
    vars(struct)["_static_names"] = names
    run_check_inits(struct)
    for spec in specs:  # After the class's own checks, whose messages say more.
        _check_declaration(struct, spec)


def run_check_inits(struct: Struct) -> None:
    for cls in reversed(type(struct).__mro__):
        if check := vars(cls).get("__check_init__"):
            check(struct)


def is_traced(value: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def traced_static_error(struct: Struct, name: str) -> TypeError:
    return TypeError(
        f"{type(struct).__name__}.{name} is static (an int, bool or str, read by a space, or declared so), but got a "
        "traced value. Pass a concrete one, or declare the field with jaxenv.field(static=False)."
    )


def _checked_value(struct: Struct, spec: dataclasses.Field[Any]) -> Any:
    """The field's value, as the plain Python type that it is annotated with if it has one."""
    value = getattr(struct, spec.name)
    kind = _SCALAR_TYPES.get(spec.type)
    if isinstance(value, np.generic) and kind is not None:
        value = value.item()
    if kind is None or type(value) is kind or (value is None and spec.default is None):
        return value
    if kind is float and is_real_array(value):
        return value if jax.numpy.issubdtype(value.dtype, np.floating) else value.astype(np.float32)
    if (kind is float and type(value) is int) or (kind is bool and type(value) is int and value in (0, 1)):
        return kind(value)
    if (kind is not str and is_real_array(value)) or (isinstance(value, kind) and not isinstance(value, bool)):
        return value
    name, is_several = f"{type(struct).__name__}.{spec.name}", kind is float and isinstance(value, list | tuple)
    advice = f" If {spec.name} takes several numbers, pass them as np.array([...])." if is_several else ""
    raise TypeError(f"{name} must be of type {kind.__name__}, but got {value!r}.{advice}")


def _check_declaration(struct: Struct, spec: dataclasses.Field[Any]) -> None:
    """Python does not enforce annotations, so one that the field's own default breaks is taken for a loose one."""
    cls: type = type(struct)
    value, annotation = getattr(struct, spec.name), annotations_of(cls).get(spec.name, spec.type)
    if fits(value, annotation):
        return
    default = spec.default if spec.default_factory is dataclasses.MISSING else spec.default_factory()
    if default is dataclasses.MISSING or fits(default, annotation):
        example = "" if default is dataclasses.MISSING or default is None else f", such as {default!r}"
        raise TypeError(
            f"{type(struct).__name__}.{spec.name} must be of type {annotation}{example}, but got {value!r}."
        )


def _is_static(spec: dataclasses.Field[Any], value: Any, forced: bool) -> bool:
    declared = declared_static(spec)
    if declared is not None:
        return declared
    if isinstance(value, Struct):
        return False  # It sorts out its own fields.
    if forced or _SCALAR_TYPES.get(spec.type) in (int, bool, str):
        return True
    leaves = jax.tree.leaves(value)
    numeric = all(isinstance(leaf, (int, float, *ARRAY_TYPES)) for leaf in leaves)
    return not numeric or all(isinstance(leaf, int | np.integer | np.bool_) for leaf in leaves)


def field_values(struct: Any) -> dict[str, Any]:
    return {spec.name: getattr(struct, spec.name) for spec in dataclasses.fields(struct)}


def by_value(value: Any) -> Hashable:
    """A hashable stand-in that is equal for equal values, arrays and lists included."""
    if isinstance(value, ARRAY_TYPES) and not is_traced(value):
        array = np.asarray(value)
        return array.dtype, array.shape, array.tobytes()
    if isinstance(value, Mapping):
        return tuple((key, by_value(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return tuple(map(by_value, value))
    if dataclasses.is_dataclass(value) and not isinstance(value, Struct) and not jax.tree_util.all_leaves([value]):
        return by_value(jax.tree.flatten(value))  # Its own hash would fail on arrays.
    return value if isinstance(value, Hashable) and not isinstance(value, jax.Array) else id(value)


@dataclasses.dataclass(frozen=True)
class _StaticFields:
    values: dict[str, Any] = dataclasses.field(compare=False)
    identity: Hashable = dataclasses.field(repr=False)


def _flatten(struct: Struct) -> tuple[list[tuple[Any, Any]], _StaticFields]:
    values, names = field_values(struct), static_names(struct)
    static = {name: value for name, value in values.items() if name in names}
    children = [(jax.tree_util.GetAttrKey(name), value) for name, value in values.items() if name not in names]
    return children, _StaticFields(static, by_value(static))


def _unflatten(cls: type[Struct], static: _StaticFields, children: Iterable[Any]) -> Struct:
    # JAX fills pytrees with placeholders, so this must not run the constructor's checks.
    struct = object.__new__(cls)
    leaf_names = [spec.name for spec in dataclasses.fields(cls) if spec.name not in static.values]
    vars(struct).update(zip(leaf_names, children, strict=True), _static_names=frozenset(static.values))
    vars(struct).update(static.values)
    return struct
