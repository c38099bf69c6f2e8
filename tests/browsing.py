"""The page of `ct results` in a real browser, worked with a mouse, a finger or keys."""

import base64
import contextlib
import json
import os
import re
import shutil
import time
from array import array

import pytest

from bench import until

_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update "
    "disable-sync disable-dev-shm-usage disable-smooth-scrolling"
)
_REVEAL = """
const [one] = arguments, { top, bottom } = one.getBoundingClientRect();
one.scrollIntoView({ block: top < 150 || bottom > innerHeight ? "center" : "nearest", inline: "nearest" });
return one.getBoundingClientRect().toJSON();
"""


@contextlib.contextmanager
def start(folder):
    webdriver = pytest.importorskip("selenium.webdriver")
    chromium, driver = (
        shutil.which(name) or pytest.skip(f"{name} is not installed") for name in ("chromium", "chromedriver")
    )
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in [*_FLAGS.split(), f"user-data-dir={folder}", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    # With the driver's path given, selenium downloads none.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as started:
        yield Browser(started)


class Browser:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, path, is_phone=False):
        self.is_phone = is_phone
        size = {"width": 390, "height": 844} if is_phone else {"width": 1100, "height": 900}
        self._send("Emulation.setDeviceMetricsOverride", **size, deviceScaleFactor=1, mobile=is_phone)
        self._send("Emulation.setTouchEmulationEnabled", enabled=is_phone)
        self.driver.get(path.as_uri())
        return self

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser") if entry["level"] == "SEVERE"]

    def each(self, selector, expression):
        return self.run(f"return [...document.querySelectorAll(arguments[0])].map((one) => {expression})", selector)

    def texts(self, selector):
        return self.each(selector, "one.textContent")

    def boxes(self, selector):
        return self.each(selector, "one.getBoundingClientRect().toJSON()")

    def find(self, selector, text=""):
        """The first that has this text, or else begins with it."""
        found = self.each(selector, "[one, one.textContent]")
        fitting = [one for one, has in found if has == text] or [one for one, has in found if has.startswith(text)]
        return fitting[0]

    def middle(self, element):
        """Scrolls to it first, unless it lies in full view."""
        box = self.run(_REVEAL, element)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def press(self, selector, text=""):
        """A click, or on a phone a tap, on whatever lies on top there."""
        place = self.middle(self.find(selector, text))
        if not self.is_phone:
            return self.drag(place, place)
        self.run("window.click = new Promise((done) => addEventListener('click', done, {capture: true}))")
        # On a busy machine a tap can last as long as a long press, which is no click.
        heard = "return Promise.race([click.then(() => true), new Promise((done) => setTimeout(done, 10000))])"
        until(lambda: self._touch([place]) or self.run(heard))

    def drag(self, start, end):
        """With the mouse."""
        middle = [(a + b) / 2 for a, b in zip(start, end, strict=True)]
        self.hover(start)
        steps = [("Pressed", start, 1), ("Moved", middle, 1), ("Moved", end, 1), ("Released", end, 0)]
        for kind, (x, y), buttons in steps:
            button = {"button": "left", "buttons": buttons, "clickCount": 1}
            self._send("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **button)

    def swipe(self, selector):
        """Upwards across it. Returns how far the page scrolled."""
        (x, y), before = self.middle(self.find(selector)), self.run("return scrollY")
        self._touch([(x + 20 - 10 * step, y + 80 - 40 * step) for step in range(5)], rest=1)
        self.run("return new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return self.run("return scrollY") - before

    def hover(self, place):
        self._send("Input.dispatchMouseEvent", type="mouseMoved", x=place[0], y=place[1])

    def keys(self, *keys):
        self.driver.switch_to.active_element.send_keys(*keys)

    def focused(self):
        return self.run("return document.activeElement.id || document.activeElement.textContent")

    def _touch(self, places, rest=0):
        """A finger that rests for some seconds before it lifts does not fling the page."""
        began = time.time() - rest
        for step, (x, y) in enumerate(places):
            touch = {"touchPoints": [{"x": x, "y": y}], "timestamp": began + step / 100}
            self._send("Input.dispatchTouchEvent", type="touchMove" if step else "touchStart", **touch)
        self._send("Input.dispatchTouchEvent", type="touchEnd", touchPoints=[])

    def _send(self, command, **arguments):
        self.driver.execute_cdp_cmd(command, arguments)


def page_data(text):
    return json.loads(re.search(r'application/json">(.*?)</script>', text)[1])


def curves_in(text):
    """Each trial's curve of the first metric, as the page holds it."""
    data = page_data(text)
    return [
        [list(point) for point in zip(data["steps"][steps], array("f", base64.b64decode(values)), strict=True)]
        for steps, values in filter(None, (curves[0] for curves in data["curves"].values()))
    ]
