package report

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// probe follows the page's own script. It uses the page as a reader would, and leaves in the document what it has seen.
const probe = `<script>
const texts = selector => [...document.querySelectorAll(selector)].map(e => e.textContent);
const look = (id, x, y) => {
  const canvas = document.querySelector("#" + id + " canvas"), box = canvas.getBoundingClientRect();
  canvas.dispatchEvent(new MouseEvent("mousemove", {clientX: box.left + x(box), clientY: box.top + y(box)}));
  return byId("tip").textContent;
};
// has reports whether a chart has a pixel of that colour.
const has = (id, name) => {
  const canvas = document.querySelector("#" + id + " canvas"), hex = parseInt(colour(name).slice(1), 16);
  const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d", {willReadFrequently: true});
  copy.drawImage(canvas, 0, 0);
  const pixels = copy.getImageData(0, 0, canvas.width, canvas.height).data;
  return pixels.some((_, i) => i % 4 === 0 && (pixels[i] << 16 | pixels[i + 1] << 8 | pixels[i + 2]) === hex);
};
const seen = {
  title: texts("h1")[0], findings: texts(".problem"), engines: texts("#engines > span"), row: texts("#sites tbody tr:first-child td"),
  images: document.images.length, background: getComputedStyle(document.body).backgroundColor,
  overflows: document.documentElement.scrollWidth > innerWidth,
  cell: look("heat", box => box.width - 5, () => 40), column: look("ranks", () => 60, () => 50),
  drawn: [has("heat", "direct"), has("ranks", "computing"), has("ranks", "waiting"), has("sizes", "moving")], sorted: [],
};
for (const name of ["bytes", "bytes", "call"]) {
  [...document.querySelectorAll("th button")].find(b => b.textContent === name).click();
  seen.sorted.push(texts("#sites td:first-child")[0]);
}
document.body.dataset.seen = encodeURIComponent(JSON.stringify(seen));
console.log("the probe has run");
</script>`

type seen struct {
	Title, Background, Cell, Column string
	Findings, Engines, Row, Sorted  []string
	Images                          int
	Overflows                       bool
	Drawn                           []bool
}

func browse(t *testing.T, j Job, dark bool) (s seen) {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("there is no chromium on PATH")
	}
	path := filepath.Join(t.TempDir(), pageFile)
	require.NoError(t, os.WriteFile(path, []byte(written(t, j, pageFile)+probe), 0o600))
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update",
		"--disable-sync", "--user-data-dir=" + t.TempDir(), "--window-size=1280,1000", "--enable-logging=stderr", "--dump-dom",
	}
	if dark {
		args = append(args, "--blink-settings=preferredColorScheme=0")
	}
	if os.Geteuid() == 0 { // Chromium's sandbox refuses root
		args = append(args, "--no-sandbox")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	var log bytes.Buffer
	cmd := exec.CommandContext(ctx, chromium, append(args, "file://"+path)...)
	cmd.Stderr = &log
	document, err := cmd.Output()
	require.NoError(t, err, "%s", &log)

	console := regexp.MustCompile(`:CONSOLE.*`).FindAllString(log.String(), -1)
	require.Len(t, console, 1, "the page must log nothing")
	require.Contains(t, console[0], "the probe has run")
	encoded := regexp.MustCompile(`data-seen="(.*?)"`).FindSubmatch(document)
	require.NotNil(t, encoded)
	text, err := url.PathUnescape(string(encoded[1]))
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal([]byte(text), &s))
	return s
}

func TestPageInChromium(t *testing.T) {
	for ranks, want := range map[int]seen{
		2: {
			Background: "rgb(245, 246, 248)", Engines: []string{"direct 2.0 KiB", "tcp 2.0 KiB"},
			Findings: []string{"rank 0 waited 900 ms for rank 1 in Fence at " + hostile + ".go:23"},
			Row:      []string{"win.Fence", hostile + ".go:23", "2", "20", "0 B", "900 ms", "900 ms", ""},
			Cell:     "rank 0 to rank 1\n2.0 KiB by direct", Column: "rank 0\ncomputing 99 ms\nmoving 1.0 ms\nwaiting 900 ms",
		},
		1000: {
			Background: "rgb(18, 21, 27)", Engines: []string{"direct 1000 KiB", "tcp 1000 KiB", "06.0 KiB", "4 × 4 ranks in a cell"},
			Findings: []string{"ranks waited 900 ms for rank 1 in Fence at " + hostile + ".go:23"},
			Row:      []string{"win.Fence", hostile + ".go:23", "1,000", "10,000", "0 B", "899 s", "899 s", ""},
		},
	} {
		t.Run(fmt.Sprint(ranks, " ranks"), func(t *testing.T) {
			got := browse(t, ring(ranks), ranks == 1000)
			want.Title, want.Drawn, want.Sorted = "</script>"+hostile, []bool{true, true, true, true}, []string{"win.Put", "win.Fence", "win.Fence"}
			if ranks == 1000 { // which ranks lie under the mouse depends on the window's width
				assert.Regexp(t, `^ranks \d+–\d+ to ranks 9\d\d–9\d\d\nnothing$`, got.Cell)
				assert.Regexp(t, `^rank \d+\ncomputing`, got.Column)
				want.Cell, want.Column = got.Cell, got.Column
			}
			assert.Equal(t, want, got)
		})
	}
}
