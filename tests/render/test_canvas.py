import jax
import numpy as np
import pytest
from PIL import Image

from jaxenv.render import Canvas, save_gif
from tests.helpers import close, equal


def ink(draw):
    """How much of each pixel is covered on a canvas of 4 by 2 units, at 50 pixels a unit."""
    canvas = Canvas((100, 200), x=(0, 4), y=(0, 2), background="#000000")
    draw(canvas)
    return np.asarray(canvas.image())[..., 0] / 255


def area_and_center(cover):
    rows, columns = np.indices(cover.shape) + 0.5
    return cover.sum() / 50**2, np.average(columns, weights=cover) / 50, 2 - np.average(rows, weights=cover) / 50


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda c: c.circle((1, 1.4), 0.5, "#ffffff"), (np.pi / 4, 1, 1.4)),
        (lambda c: c.circle((1, 1), 0.5, (255, 0, 0), 0.5), (np.pi / 8, 1, 1)),
        (lambda c: c.line((1, 0.5), (3, 0.5), 0.2, "#ffffff"), (0.4 + np.pi / 100, 2, 0.5)),
        (lambda c: c.line((1, 1), (1, 1), 1, "#ffffff"), (np.pi / 4, 1, 1)),
        (lambda c: c.rectangle((3, 1), (1, 0.5), "#ffffff", angle=0.5), (0.5, 3, 1)),
        (lambda c: c.rectangle((3, 1), (1, 1), "#ffffff", rounding=0.5), (np.pi / 4, 3, 1)),
        (lambda c: c.polygon([(1, 0.2), (3, 0.2), (2, 1.7)], "#ffffff"), (1.5, 2, 0.7)),
        (lambda c: c.polygon([(1, 0.2), (2, 1.7), (3, 0.2), (2, 0.95)], "#ffffff"), (0.75, 2, 0.95)),
    ],
)
def test_shapes_have_their_area_and_place(draw, expected):
    close(area_and_center(ink(draw)), expected, 0.01)


def test_a_rectangle_turns_anticlockwise():
    cover = ink(lambda c: c.rectangle((2, 1), (2, 0.2), "#ffffff", angle=np.pi / 4))
    assert (cover[25, 125], cover[75, 125]) == (1, 0)


def test_text_is_centred_and_chosen_by_a_traced_index():
    @jax.jit
    def draw(index):
        canvas = Canvas((100, 200), x=(0, 4), y=(0, 2), background="#000000")
        canvas.text((1, 1), ["I", "OOO"], 0.6, "#ffffff", index=index)
        return canvas.image()[..., 0] / 255

    narrow, wide = (area_and_center(np.asarray(draw(index))) for index in (0, 1))
    assert wide[0] > 3 * narrow[0] > 0
    close(wide[1:], (1, 1), 0.05)


def test_a_gif_holds_the_frames(tmp_path):
    save_gif(tmp_path / "a.gif", [np.full((4, 6, 3), shade, np.uint8) for shade in (0, 128, 255)], fps=10)
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.size, gif.info["duration"]) == (3, (6, 4), 100)
        gif.seek(1)
        equal(gif.convert("RGB"), np.full((4, 6, 3), 128))
    with pytest.raises(ValueError, match="uint8"):
        save_gif(tmp_path / "b.gif", [np.zeros((4, 6, 3))])
