import pytest

from rescheduler.errors import UserError, ungrouped


def test_the_first_of_nested_user_errors_comes_out_alone():
    nested = ExceptionGroup("", [ExceptionGroup("", [UserError("first")]), UserError("second")])
    with pytest.raises(UserError, match="first"), ungrouped():
        raise nested


def test_a_bug_beside_them_is_not_hidden():
    with pytest.raises(ExceptionGroup), ungrouped():
        raise ExceptionGroup("", [UserError("first"), KeyError("bug")])
