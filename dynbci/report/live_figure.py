"""A figure that redraws quickly, on every backend that draws with Agg: windows, the browser and Jupyter."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure


class LiveFigure(Figure):
    """Keeps a picture of all that stands still, most of it text, and draws only the moving artists over that.

    `prepare` is called as each draw begins, and returns those artists. Since backends merge pending draws, a drag
    costs one solve a frame however many events it sends. Matplotlib's own blitting does not reach the browser.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.prepare: Callable[[], Sequence[Artist]] = list
        self.forget_background()

    def forget_background(self) -> None:
        """Call after changing an artist that stands still. A change of size or of axis limits is noticed."""
        self._framing: Any = None
        self._background: Any = None

    def draw(self, renderer: Any) -> None:
        moving = [artist for artist in self.prepare() if artist.get_visible()]
        if self.canvas.is_saving() or not isinstance(renderer, RendererAgg):
            super().draw(renderer)
            return
        framing = renderer.width, renderer.height, [(ax.bbox.bounds, ax.viewLim.bounds) for ax in self.axes]
        if framing == self._framing:
            renderer.restore_region(self._background)
        else:
            for artist in moving:
                artist.set_visible(False)
            super().draw(renderer)
            for artist in moving:
                artist.set_visible(True)
            self._framing, self._background = framing, renderer.copy_from_bbox(self.bbox)
        for artist in moving:
            artist.draw(renderer)
        self.stale = False


class OffScreenCanvas(FigureCanvasAgg):
    """With no event loop to merge requests for a draw, it draws only when told to."""

    def draw_idle(self, *args: Any, **kwargs: Any) -> None:
        pass
