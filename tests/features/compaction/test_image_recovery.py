import pytest
from long_session import start
from PIL import Image

from dsh.testing.model import Raw, Step

REFUSED = Raw(status=400, body={"error": {"message": "Could not process image"}})
DONE = Step(text="Done.")


@pytest.fixture
def look(workspace):
    def look(number):
        Image.new("RGB", (20, 20), (number, 0, 0)).save(workspace / f"{number}.png")
        return Step(calls=[("read", {"file_path": f"{number}.png"})])

    return look


def images(request):
    return [image for message in request.history for image in message.images]


async def test_a_refused_image_gives_way_to_a_placeholder_and_accepted_ones_stay(boot, look):
    dsh = await start(boot)
    run = await dsh.run(look(1), look(2), Step(text="Done.", faults=[REFUSED]))
    assert run.reason.kind == "completed"
    assert images(run.requests[-1]) == images(run.requests[1]) != []
    assert "the provider refused it" in run.requests[-1].results[1]
    assert "Could not process image" in run.notices[0]
    (later,) = (await dsh.run(DONE, prompt="hello")).requests
    assert images(later) == images(run.requests[-1])


async def test_once_no_image_is_left_the_error_stands(boot, look):
    dsh = await start(boot)
    run = await dsh.run(look(1), look(2), Step(raw=REFUSED))
    assert [len(images(request)) for request in run.requests[2:]] == [2, 1, 0]
    assert run.reason.cause == "image"


async def test_an_image_whose_file_is_gone_does_not_block_the_session(boot, look, home):
    dsh = await start(boot)
    await dsh.run(look(1), look(2), DONE)
    next(home.glob("sessions/*.files/*")).unlink()
    await dsh.resume()
    run = await dsh.run(DONE)
    assert (run.reason.kind, len(images(run.requests[-1]))) == ("completed", 1)
    assert "file is missing" in run.notices[0]


@pytest.mark.parametrize("budget", ["maxImages: 3", "maxImageBytes: 400"])
async def test_the_oldest_images_go_when_a_request_would_hold_too_much(boot, look, budget):
    dsh = await start(boot, patch=f"- {{id: compaction, config: {{{budget}}}}}")
    run = await dsh.run(*map(look, range(8)), DONE)
    assert max(len(images(request)) for request in run.requests) == 3
    assert all(request.history[-1].images for request in run.requests[1:])
    assert "too much in images" in run.notices[0]
