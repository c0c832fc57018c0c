"""What the operator sees and holds. The only module that needs pygame."""

import math
import os
from collections.abc import Mapping

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
# Otherwise the joystick reads zero whenever another window has the focus.
os.environ["SDL_JOYSTICK_ALLOW_BACKGROUND_EVENTS"] = "1"

import pygame  # noqa: E402

SIZE = (800, 600)
BACKGROUND, REFERENCE, OPERATOR, FAINT = (16, 20, 28), (255, 190, 60), (235, 240, 250), (120, 130, 150)


class Window:
    """The task's display and its input device. Close it when done.

    Args:
        device: "mouse", "joystick", or "auto" for a joystick when one is plugged in.
        view: The value at the top edge; the bottom edge is its negative.
    """

    def __init__(self, device: str, view: float) -> None:
        self._view = view
        self._focused = self._pointed_at = True
        try:
            pygame.display.init()
            # With no display, SDL quietly draws off screen, and the task would record nobody.
            if pygame.display.get_driver() in ("offscreen", "dummy") and "SDL_VIDEODRIVER" not in os.environ:
                raise pygame.error("there is no display")
            pygame.font.init()
            pygame.joystick.init()
            use_joystick = device == "joystick" or (device == "auto" and pygame.joystick.get_count() > 0)
            if use_joystick and not pygame.joystick.get_count():
                raise pygame.error("no joystick was found; plug one in, or use the mouse")
            self._joystick = pygame.joystick.Joystick(0) if use_joystick else None
            if self._joystick is not None and self._joystick.get_numaxes() < 2:
                raise pygame.error("the joystick has no fore-and-aft axis")
            self._screen = pygame.display.set_mode(SIZE)
        except pygame.error as error:
            pygame.quit()
            raise ValueError(f"cannot start the task: {error}") from None
        pygame.display.set_caption("steersman")
        self._small, self._large = pygame.font.Font(None, 26), pygame.font.Font(None, 120)
        if self._joystick is None:
            pygame.event.set_grab(True)

    @property
    def instruction(self) -> str:
        """How to move the line with the device in use."""
        move = "Move the mouse up" if self._joystick is None else "Pull back"
        return f"Keep the double line on the single line. {move} to raise it."

    @property
    def unfocused(self) -> bool:
        """Whether, at the last reading, the mouse was the device and was working some other window."""
        return self._joystick is None and not (self._focused and self._pointed_at)

    def centre(self) -> None:
        """Put the mouse at neutral, since it has no spring."""
        if self._joystick is None:
            pygame.mouse.set_pos(SIZE[0] // 2, SIZE[1] // 2)

    def read(self) -> float | None:
        """The stick from -1 to 1, positive to raise the line. None once the operator has quit or lost the joystick."""
        for event in pygame.event.get():
            if event.type in (pygame.WINDOWFOCUSGAINED, pygame.WINDOWFOCUSLOST):
                self._focused = event.type == pygame.WINDOWFOCUSGAINED
            elif event.type in (pygame.WINDOWENTER, pygame.WINDOWLEAVE):
                self._pointed_at = event.type == pygame.WINDOWENTER
            escaped = event.type == pygame.KEYDOWN and event.key == pygame.K_ESCAPE
            unplugged = (
                event.type == pygame.JOYDEVICEREMOVED
                and self._joystick is not None
                and event.instance_id == self._joystick.get_instance_id()
            )
            if escaped or unplugged or event.type == pygame.QUIT:
                return None
        stick = 1 - 2 * pygame.mouse.get_pos()[1] / SIZE[1] if self._joystick is None else self._joystick.get_axis(1)
        return max(-1.0, min(1.0, stick))

    def draw(
        self,
        reference: float,
        output: float,
        stick: float,
        caption: str,
        *,
        count: int | None = None,
        modes: Mapping[str, float] | None = None,
    ) -> None:
        """Show one frame: the two lines, the stick's position, and a countdown or the modes' probabilities."""
        screen, (width, height) = self._screen, SIZE
        screen.fill(BACKGROUND)
        pygame.draw.rect(screen, REFERENCE, (80, self._row(reference) - 1, width - 160, 3))
        for offset in (-6, 6):
            pygame.draw.rect(screen, OPERATOR, (240, self._row(output) + offset - 1, width - 480, 3))
        if not abs(output) <= self._view:
            self._write("off the scale", (width - 220, self._row(output) - 8))

        pygame.draw.line(screen, FAINT, (width - 40, height // 2), (width - 20, height // 2))
        pygame.draw.circle(screen, FAINT, (width - 30, round((1 - stick) * height / 2)), 5)
        self._write(caption, (16, 14))
        if self.unfocused:
            self._write("The window has lost the mouse. Click here.", (16, 40))
        if count is not None:
            digit = self._large.render(str(count), True, OPERATOR)
            screen.blit(digit, digit.get_rect(center=(width // 2, height // 4)))
            self._write(self.instruction, (80, height // 2 + 60))
        for place, (name, probability) in enumerate(reversed(list((modes or {}).items()))):
            top = height - 30 - 24 * place
            pygame.draw.rect(screen, FAINT, (16, top, 100, 16), width=1)
            if math.isfinite(probability):
                pygame.draw.rect(screen, FAINT, (16, top, round(100 * probability), 16))
            self._write(f"{name}  {probability:.0%}", (124, top))
        pygame.display.flip()

    def close(self) -> None:
        """Close the window and release the device."""
        pygame.quit()

    def _row(self, value: float) -> int:
        # Only the picture stops at the edge; the plant does not.
        row = (1 - value / self._view) * SIZE[1] / 2
        return round(max(8, min(SIZE[1] - 8, row)))

    def _write(self, text: str, corner: tuple[int, int]) -> None:
        self._screen.blit(self._small.render(text, True, FAINT), corner)
