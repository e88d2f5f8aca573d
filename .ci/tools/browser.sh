# Chromium, and Playwright to drive it, for the HTML report; Netron for `inspect --netron`.
command -v chromium >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; } >/dev/null
python -m pip install --quiet playwright netron
