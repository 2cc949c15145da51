"""Every operation has one record, and every record has all its rules."""

from dataclasses import MISSING, fields, replace

import pytest

from ppmle.algebra.primitives.primitive import ELEMENTWISE, PRIMITIVES, define


@pytest.mark.parametrize("name", PRIMITIVES)
def test_each_primitive_is_complete(name):
    primitive = PRIMITIVES[name]
    assert primitive.name == name
    for field in fields(primitive):
        assert field.default is MISSING, f"{field.name} could be left out"
        if "Callable" in str(field.type):
            assert callable(getattr(primitive, field.name)), field.name
    if name in ELEMENTWISE:
        assert len(primitive.monotone) == len(primitive.takes) > 0


@pytest.mark.parametrize("name", ["exp", "cumsum"])
def test_a_primitive_cannot_be_made_with_a_rule_missing(name):
    primitive = PRIMITIVES[name]
    rules = {field.name: getattr(primitive, field.name) for field in fields(primitive)}
    for left_out in rules:
        with pytest.raises(TypeError, match=left_out):
            type(primitive)(**{key: rule for key, rule in rules.items() if key != left_out})
        with pytest.raises(TypeError, match=left_out):
            replace(primitive, **{left_out: None})


def test_a_primitive_cannot_be_defined_twice():
    with pytest.raises(ValueError, match="twice"):
        define(replace(PRIMITIVES["exp"]))
