import threading

from hbdlab.controllers.frameworks import green_threads as turns
from hbdlab.controllers.frameworks.green_threads import Event, Queue, Semaphore, Task, sleep


def test_a_task_runs_until_it_waits_and_a_new_one_starts_only_then(monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE_S", 60)
    order = []

    def parent():
        child = Task(0, order.append, "child")
        threading.Event().wait(0.02)  # Real threads would switch here.
        order.append("parent")
        child.wait()
        order.append("joined")

    Task(0, parent).wait()
    assert order == ["parent", "child", "joined"]


def test_a_killed_task_ends_when_it_next_wakes_and_leaves_the_item_for_another():
    news, seen, started = Queue(), [], Event()

    def listen():
        started.set()
        while True:
            seen.append(news.get())

    task = Task(0, listen)
    started.wait()
    Task(0, lambda: (task.kill(), news.put("too late"))).wait()
    task.join(10)
    assert not task.is_alive()
    assert (seen, news.get_nowait()) == ([], "too late")


def test_a_task_killed_while_it_waits_for_a_semaphore_does_not_keep_it():
    semaphore, started = Semaphore(0), Event()
    task = Task(0, lambda: (started.set(), semaphore.acquire()))
    started.wait()
    Task(0, lambda: (task.kill(), semaphore.release())).wait()
    task.join(10)
    assert semaphore.acquire(False)


def test_cancel_stops_a_timer_and_spares_a_task_that_has_begun():
    begun, go = Event(), Event()
    timer, task = Task(60, list), Task(0, lambda: (begun.set(), go.wait(), sleep(0), "done")[-1])
    begun.wait()
    timer.cancel()
    task.cancel()
    go.set()
    timer.join(10)
    assert not timer.is_alive()
    assert (timer.wait(), task.wait()) == (None, "done")


def test_a_task_blocked_where_we_cannot_see_does_not_stop_the_others():
    begun, unseen = Event(), threading.Event()
    blocked = Task(0, lambda: (begun.set(), unseen.wait(10))[-1])
    begun.wait()
    Task(0, unseen.set)
    assert blocked.wait() is True
