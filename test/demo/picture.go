package main

import (
	"fmt"
	"html"
	"os"
	"regexp"
	"strings"

	"github.com/unmoor-dev/unmoor/test/cluster"
)

const (
	columns    = 112
	cellWidth  = 7.8
	lineHeight = 17
	margin     = 16
)

// styles gives each graphic rendition that unmoor uses its SVG attribute.
var styles = map[string]string{
	"1": `font-weight="bold"`, "2": `opacity="0.6"`,
	"31": `fill="#ff7b72"`, "32": `fill="#7ee787"`, "33": `fill="#e3b341"`, "36": `fill="#79c0ff"`,
}

var (
	rendition = regexp.MustCompile(`\x1b\[([0-9;]*)m`)
	// overdrawn is a status line, up to where it is erased.
	overdrawn  = regexp.MustCompile(`.*\r\x1b\[0?K`)
	backupPath = regexp.MustCompile(`/\S+/state/unmoor/`)
	port       = regexp.MustCompile(`127\.0\.0\.1:\d+`)
)

// draw runs why and delete on a terminal, and saves what it shows.
func draw(home *cluster.Env, path string) {
	stuck, shop := home.CreateNamespace("staging"), home.CreateNamespace("shop")
	abandon(stuck)
	installOperator(shop)
	var screen string
	for _, result := range []*cluster.Result{
		stuck.WithTerminal(columns).Unmoor("why", "namespace/staging").Exits(2),
		answered(shop.WithTerminal(columns).StartUnmoor("delete", "release/db", "-n", "shop")),
	} {
		screen += fmt.Sprintf("\x1b[1;32m$\x1b[0m \x1b[1m%s\x1b[0m\n%s\n", result.Command, strings.ReplaceAll(result.Stdout, "\r\n", "\n"))
	}
	screen = backupPath.ReplaceAllString(screen, "~/.local/state/unmoor/")
	screen = port.ReplaceAllString(overdrawn.ReplaceAllString(screen, ""), "127.0.0.1:6443")
	home.Check(os.WriteFile(path, []byte(svg(strings.Split(strings.TrimSpace(screen), "\n"))), 0o600))
}

func answered(run *cluster.Command) *cluster.Result {
	run.AwaitOutput("[y/N]")
	run.Type("y\n")
	return run.Wait().OK()
}

func svg(lines []string) string {
	var body strings.Builder
	widest := columns
	for i, line := range lines {
		widest = max(widest, len([]rune(rendition.ReplaceAllString(line, ""))))
		fmt.Fprintf(&body, `<text x="%d" y="%d" xml:space="preserve">`, margin, margin+(i+1)*lineHeight)
		attributes, codes := "", rendition.FindAllStringSubmatch(line, -1)
		for n, text := range rendition.Split(line, -1) {
			if text != "" {
				fmt.Fprintf(&body, "<tspan%s>%s</tspan>", attributes, html.EscapeString(text))
			}
			if attributes = ""; n < len(codes) {
				for code := range strings.SplitSeq(codes[n][1], ";") {
					attributes += strings.TrimSuffix(" "+styles[code], " ")
				}
			}
		}
		body.WriteString("</text>\n")
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %.0f %d" font-family="Menlo,Consolas,'DejaVu Sans Mono',monospace" font-size="13" fill="#e6edf3">
<rect width="100%%" height="100%%" rx="8" fill="#0d1117"/>
%s</svg>
`, float64(widest)*cellWidth+2*margin, len(lines)*lineHeight+2*margin+lineHeight/2, &body)
}
