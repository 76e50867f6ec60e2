from hypothesis import given, settings
from hypothesis import strategies as st

from turnkeep.flags.rules import OFF, Rule

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)

fragments = [*"0159.%-+e_ '\"\n\0٣²", "100", "off", "on", "internal", "nan", "inf", "\ud83d"]
anything = st.text() | st.lists(st.sampled_from(fragments), max_size=5).map("".join)
percentages = st.integers(0, 1_000_000).map(lambda parts: parts / 10_000)
padding = st.text(" \t\r\n\xa0", max_size=2)


@given(anything)
@seeded
def test_any_text_is_nonsense_or_a_rule_that_reads_back_the_same(typed):
    if rule := Rule.parse(typed):
        assert 0 <= rule.percentage <= 100 and Rule.parse(str(rule)) == rule


@given(percentages, st.sampled_from(["", "%", " %"]), st.sampled_from(["", "'", '"']), padding, padding)
@seeded
def test_a_percentage_means_the_same_however_it_is_dressed(percentage, sign, quote, before, after):
    assert Rule.parse(f"{before}{quote}{percentage:.4f}{sign}{quote}{after}") == Rule(percentage, percentage > 0)


@given(st.integers(max_value=-1) | st.floats(min_value=100.001))
@seeded
def test_a_number_out_of_range_is_nonsense(number):
    assert Rule.parse(str(number)) is None


@given(percentages, percentages, anything, st.booleans())
@seeded
def test_raising_a_percentage_only_adds_users_and_off_admits_none(one, other, user, internal):
    low, high = (Rule.parse(f"{each:.4f}") for each in sorted([one, other]))
    assert low.admits("chat", user, is_internal=internal) <= high.admits("chat", user, is_internal=internal)
    assert not OFF.admits("chat", user, is_internal=internal)
