import json


def test_a_lesson_is_copied_without_its_solution_and_never_over_a_students_work(cli, tmp_path):
    assert len(json.loads(cli("examples", "--json").stdout)["lessons"]) == 9
    cli("examples", "Lesson-4")
    folder = tmp_path / "lesson4"
    assert sorted(file.name for file in folder.iterdir()) == ["README.md", "controller.py", "ring.yaml"]
    (folder / "controller.py").write_text("mine")
    assert "--overwrite" in cli("examples", "lesson4", "--solution", status=2).stderr
    assert (folder / "controller.py").read_text() == "mine"
    assert not list(folder.glob("solution*"))
    cli("examples", "4", "--solution", "--out", "teacher")
    assert (tmp_path / "teacher/solution_controller.py").exists()
    assert "lesson9" in cli("examples", "lesson10", status=2).stderr


def test_an_example_is_copied_with_the_program_that_it_runs(cli, tmp_path):
    copied = json.loads(cli("examples", "pytorch", "--json").stdout)["files"]
    assert copied == ["pytorch.yaml", "pytorch_train.py"]
    assert "python3 pytorch_train.py" in (tmp_path / "pytorch.yaml").read_text()
