import numpy as np
import pytest

from scripts.errors import Refusal
from scripts.preparation.plan import load_plan
from tests.running import make_plan, read_json


def test_a_saved_plan_is_the_same_plan(tmp_path):
    make_plan().save(tmp_path / "plan.json")
    assert read_json(tmp_path / "plan.json")["format"] == 1
    assert load_plan(tmp_path / "plan.json").digest() == make_plan().digest() != make_plan(any_pose=True).digest()


def test_the_digest_covers_a_field_that_may_be_absent():
    assert make_plan(farthest_mm=[[0, 9], [9, 0]]).digest() != make_plan().digest()


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "plan.json").write_text('{"format": 2}')
    with pytest.raises(Refusal, match="its format is 2"):
        load_plan(tmp_path / "plan.json")


def test_label_values_are_mapped_and_mapped_back():
    classes = make_plan().to_classes(np.array([0, 205, 820, 821, 550]))
    assert classes.tolist() == [0, 1, 2, 2, 0]
    assert make_plan().to_values(classes).tolist() == [0, 205, 820, 820, 0]
