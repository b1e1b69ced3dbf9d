package report

import (
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// figure has two or three digits.
func figure(x float64, unit string) string {
	if x < 9.95 {
		return fmt.Sprintf("%.1f %s", x, unit)
	}
	return fmt.Sprintf("%.0f %s", x, unit)
}

func duration(d time.Duration) string {
	switch {
	case d == 0:
		return "0"
	case d < 999500*time.Nanosecond:
		return figure(d.Seconds()*1e6, "µs")
	case d < 999500*time.Microsecond:
		return figure(d.Seconds()*1e3, "ms")
	}
	return figure(d.Seconds(), "s")
}

func size(bytes int64) string {
	if bytes < 1024 {
		return fmt.Sprint(bytes, " B")
	}
	x, units := float64(bytes)/1024, "KMGTPE"
	for ; x >= 1024; units = units[1:] {
		x /= 1024
	}
	return figure(x, units[:1]+"iB")
}

// count has commas between its thousands.
func count(n int64) string {
	text := strconv.FormatInt(n, 10)
	for at := len(text) - 3; at > 0; at -= 3 {
		text = text[:at] + "," + text[at:]
	}
	return text
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return count(n) + " " + noun + "s"
}

func percent(part, whole time.Duration) string {
	return fmt.Sprintf("%.0f%%", 100*part.Seconds()/max(whole, 1).Seconds())
}

// rankList is as in "rank 2", "ranks 2 and 5" or "ranks 1, 2, 3, 4 and 60 more".
func rankList(ranks []int) string {
	const most = 4
	var words []string
	for _, rank := range ranks[:min(len(ranks), most)] {
		words = append(words, strconv.Itoa(rank))
	}
	if len(ranks) > most {
		words = append(words, count(int64(len(ranks)-most))+" more")
	}
	if last := len(words) - 1; last > 0 {
		return "ranks " + strings.Join(words[:last], ", ") + " and " + words[last]
	}
	return "rank " + words[0]
}

// printable keeps a program's names from moving a terminal's cursor.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, text)
}
