import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

from jaxenv.render import Canvas, save_gif
from jaxenv.render.canvas import in_grey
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


def test_a_mask_may_be_refilled_for_the_next_shape():
    def draw(canvas):
        mask = np.zeros((100, 200))
        for column in (0, 1):
            mask[:] = np.arange(200) == column
            canvas.rectangle((2, 1), (9, 9), "#ffffff", mask)

    equal(ink(draw)[0, :3], [1, 1, 0])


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


def crowded(x, size):
    """Every kind of shape, some partly or wholly outside, on a canvas whose y runs downwards."""
    canvas = Canvas(size, x=(-1, 1), y=(1, -1), background=(200 * jnp.abs(x), 30, 90))
    canvas.fill(canvas.y - x, "#405060", 0.5)
    canvas.fill(jnp.sin(5 * canvas.x) - canvas.y, "#a0a000", 0.3)
    canvas.circle((jnp.round(canvas.x), x), 0.1, "#00c0c0", canvas.y + 1)
    canvas.circle((3 * x, -x), 0.2, (255, 255 * x * x, 0))
    canvas.line((x, 0.9), (-0.4, x), 0.01, "#ffffff")
    canvas._outline(0.1, "#000000")
    canvas.rectangle((x, x), (0.9, 0.2), "#ff00ff", x > 0, angle=4 * x)
    canvas.rectangle((-x, 0.3), (0.3, 0.5), "#00ff00", 0.7, angle=x, rounding=0.1)
    canvas.polygon([(x, -1.2), (0.5, 0), (0.1, -0.2), (-0.6, x)], "#2040ff")
    for i in range(10):  # Enough small shapes for a kernel to be worth it.
        canvas.circle((i / 5 - 1, x), 0.03, "#804000")
    canvas.text((0, 0.7), "ab", 0.3, "#ffffff")
    return canvas.image()


@pytest.mark.every_jax
@pytest.mark.parametrize("size", [(37, 50), pytest.param((20, 301), marks=pytest.mark.slow)])
def test_painting_shapes_only_in_their_boxes_changes_no_pixel(size, monkeypatch):
    def frames():
        def both(x):
            return crowded(x, size), in_grey(lambda: crowded(x, size))

        program = jax.jit(jax.vmap(jax.vmap(both))).lower(
            places := np.linspace(-1, 1, 12, dtype=np.float32).reshape(3, 4)
        )
        return "jaxenv_kernel" in program.as_text(), *(np.array(each, int) for each in program.compile()(places))

    has_kernels, colored, grey = frames()
    monkeypatch.setenv("JAXENV_PLAIN_XLA", "1")
    also_has, plain_colored, plain_grey = frames()
    assert (has_kernels, also_has) == (True, False)
    assert np.abs(colored - plain_colored).max() <= 2  # The kernel rounds after each shape.
    assert np.abs(grey - plain_grey).max() <= 2
    assert np.abs(plain_grey - plain_colored @ [0.299, 0.587, 0.114]).max() <= 1


@pytest.mark.parametrize("size", [(12, 30), (5, 7)])
def test_any_picture_in_grey(size):
    frames = np.random.default_rng(0).integers(0, 256, (9, *size, 3), np.uint8)
    grey = jax.jit(jax.vmap(lambda frame: in_grey(lambda: frame)))(frames)
    assert np.abs(grey - frames @ [0.299, 0.587, 0.114]).max() <= 0.501


def test_a_gif_holds_the_frames(tmp_path):
    save_gif(tmp_path / "a.gif", [np.full((4, 6, 3), shade, np.uint8) for shade in (0, 128, 255)], fps=10)
    with Image.open(tmp_path / "a.gif") as gif:
        assert (gif.n_frames, gif.size, gif.info["duration"]) == (3, (6, 4), 100)
        gif.seek(1)
        equal(gif.convert("RGB"), np.full((4, 6, 3), 128))
    with pytest.raises(ValueError, match="uint8"):
        save_gif(tmp_path / "b.gif", [np.zeros((4, 6, 3))])
