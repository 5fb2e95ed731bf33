package conformance

import (
	"fmt"
	"regexp"
	"strings"
)

// bareStar is a * that a shell's user means, and not a repetition of ".", a class or a group.
var bareStar = regexp.MustCompile(`(^|[^.)\]*])\*+`)

func parsePattern(pattern string) (*regexp.Regexp, error) {
	choices := strings.FieldsFunc(pattern, func(r rune) bool { return r == ',' || r == ' ' })
	re, err := regexp.Compile("(?i)" + bareStar.ReplaceAllString(strings.Join(choices, "|"), "$1.*"))
	if err != nil {
		return nil, fmt.Errorf("%.80q is not a pattern; write it like delay, or 'retry,lock', or 'delay/*/ons'",
			pattern)
	}
	return re, nil
}

func (c Config) selectPlays() ([]play, error) {
	pattern, all := c.Pattern, scripts()
	if c.GRPC {
		all = grpcScripts()
	}
	re, err := parsePattern(pattern)
	if err != nil {
		return nil, err
	}
	for _, choice := range strings.FieldsFunc(pattern, func(r rune) bool { return strings.ContainsRune(", |", r) }) {
		// A piece of a bracket is no pattern by itself.
		if one, err := parsePattern(choice); err == nil && matching(all, one) == nil {
			return nil, c.noMatch(choice)
		}
	}
	plays := matching(all, re)
	if plays == nil {
		return nil, c.noMatch(pattern)
	}
	return plays, nil
}

func (c Config) noMatch(pattern string) error {
	if c.GRPC {
		return fmt.Errorf("no scenario of gRPC matches %.80q; tminus check --protocol grpc --list names them", pattern)
	}
	return fmt.Errorf("no scenario matches %.80q; tminus check --list names them", pattern)
}

func matching(all []script, re *regexp.Regexp) (plays []play) {
	for _, s := range all {
		for _, d := range s.dialects {
			if p := (play{s, d}); re.MatchString(p.describe().String()) || re.MatchString(p.name) {
				plays = append(plays, p)
			}
		}
	}
	return plays
}
