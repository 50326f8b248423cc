# SPDX-License-Identifier: LGPL-2.1-or-later
"""Usage: browser.py PAGE CULPRIT. Prints a line that starts with "ok" or "FAILED" for each expectation."""
import json
import sys

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

page, culprit = sys.argv[1:]


def expect(what, holds):
    print("ok     " if holds else "FAILED ", what)


def start():
    options = webdriver.ChromeOptions()
    # Chromium's sandbox does not run as root. No name resolves, so the browser itself reaches nobody.
    for argument in ("--headless", "--no-sandbox", "--disable-dev-shm-usage", "--disable-background-networking",
                     "--host-resolver-rules=MAP * ~NOTFOUND", "--window-size=1100,900"):
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)


def requests(browser):
    messages = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    return [message["params"]["request"]["url"] for message in messages if message["method"] == "Network.requestWillBeSent"]


def details_shown(lanes):
    return [text.text for text in lanes.find_elements(By.CSS_SELECTOR, "g:hover text, g:focus text") if text.is_displayed()]


with start() as browser:
    browser.get("about:blank")
    requests(browser)
    browser.get(f"file://{page}")
    expect("the console is empty", browser.get_log("browser") == [])
    expect("the page itself is the only request", requests(browser) == [f"file://{page}"])

    first = browser.find_element(By.CSS_SELECTOR, ".findings strong")
    expect("the culprit is on the first screen", first.text == f"host task: {culprit}" and first.rect["y"] < 300)
    expect("its name made no element", not browser.find_elements(By.CSS_SELECTOR, "b, script"))

    episode = browser.find_element(By.CLASS_NAME, "episode")
    lanes = episode.find_element(By.CLASS_NAME, "lanes")
    expect("it has a lane", f"host: {culprit}" in episode.find_element(By.CLASS_NAME, "names").text)
    expect("no details show at first", details_shown(lanes) == [])
    widest = browser.execute_script("""
        const widest = [...arguments[0].querySelectorAll("rect")].sort((a, b) => b.getBBox().width - a.getBBox().width)[0];
        widest.scrollIntoView({block: "center"});
        return widest;""", lanes)
    ActionChains(browser).move_to_element(widest).perform()
    expect("hovering shows a bar's details", [culprit in text for text in details_shown(lanes)] == [True])

    width = lanes.rect["width"]
    episode.find_element(By.CSS_SELECTOR, "input[value='4']").click()
    expect("zooming makes the lanes four times as wide", abs(lanes.rect["width"] / width - 4) < 0.01)
    ActionChains(browser).send_keys(Keys.ARROW_RIGHT).perform()
    expect("the keyboard zooms too", abs(lanes.rect["width"] / width - 16) < 0.01)
    ActionChains(browser).send_keys(Keys.TAB).perform()
    expect("and reaches the details", len(details_shown(lanes)) == 1)

    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", dict(width=400, height=800, deviceScaleFactor=1, mobile=False))
    expect("the page fits a narrow window", browser.execute_script("return document.documentElement.scrollWidth") <= 400)
