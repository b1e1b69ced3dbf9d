package config

import (
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// warnedVariable lists the unknown names that the user has been told of.
const warnedVariable = "ORIEL_INTERNAL_WARNED"

// Unknown lists the names in env that look like Oriel's and mean nothing to it: those
// that start with ORIEL_ in any case, and those a slip away from a real one.
func Unknown(env []string) []string {
	var names []string
	known := variables()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if value == "" || strings.HasPrefix(name, "ORIEL_TEST_") || strings.HasPrefix(name, "ORIEL_INTERNAL_") ||
			slices.ContainsFunc(known, func(v Variable) bool { return v.Name == name }) {
			continue
		}
		plain := plainName(name)
		isSlip := func(v Variable) bool {
			return max(len(plain)-len(v.Name), len(v.Name)-len(plain)) <= 1 && distance(plain, v.Name) <= 1
		}
		if strings.HasPrefix(plain, "ORIEL_") || slices.ContainsFunc(known, isSlip) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Warn writes a line for each unknown name in env, with the nearest real one. In the
// environment of another process, the entry that it returns keeps Warn from repeating them.
func Warn(w io.Writer, env []string) (entry string) {
	var warned string
	for _, entry := range env {
		if names, ok := strings.CutPrefix(entry, warnedVariable+"="); ok {
			warned = names
		}
	}
	names := Unknown(env)
	for _, name := range names {
		if slices.Contains(strings.Split(warned, "="), name) || isOfService(name) {
			continue
		}
		nearest := slices.MinFunc(variables(), func(a, b Variable) int {
			return distance(plainName(name), a.Name) - distance(plainName(name), b.Name)
		})
		if strings.TrimSpace(name) != name {
			name = fmt.Sprintf("%q", name)
		}
		fmt.Fprintf(w, "oriel: warning: %s is not a variable of Oriel's, and is ignored; the nearest is %s\n", name, nearest.Name)
	}
	return warnedVariable + "=" + strings.Join(names, "=") // no name has an equals sign
}

// isOfService reports whether Kubernetes would make that name, for a service whose own starts with oriel.
func isOfService(name string) bool {
	matched, _ := regexp.MatchString(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT(_\d+_(TCP|UDP|SCTP)\w*)?)$`, name)
	return matched
}

func plainName(name string) string { return strings.ToUpper(strings.TrimSpace(name)) }

// distance counts the bytes to add, drop, change or swap with a neighbour that turn a into b.
func distance(a, b string) int {
	width := len(b) + 1
	var room [1024]int // enough for the names that every start-up compares
	size := (len(a) + 1) * width
	d := slices.Grow(room[:0], size)[:size] // between each prefix of a and each of b
	for at := range d {
		i, j := at/width, at%width
		switch {
		case i == 0 || j == 0:
			d[at] = i + j
		case a[i-1] == b[j-1]:
			d[at] = d[at-width-1]
		default:
			d[at] = 1 + min(d[at-1], d[at-width], d[at-width-1])
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[at] = min(d[at], 1+d[at-2*width-2])
			}
		}
	}
	return d[len(d)-1]
}
