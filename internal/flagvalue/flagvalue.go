// Package flagvalue makes command-line flags out of tminus's own parsers, so that a
// bad value is explained in their words.
package flagvalue

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
)

// VariablePrefix starts the name of every environment variable that stands for a flag.
const VariablePrefix = "TMINUS_"

// Variable returns the environment variable that stands for a flag.
func Variable(flag string) string {
	return VariablePrefix + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

type value[T any] struct {
	target *T
	kind   string
	parse  func(string) (T, error)
	format func(T) string
}

func (v *value[T]) String() string { return v.format(*v.target) }
func (v *value[T]) Type() string   { return v.kind }

func (v *value[T]) Set(s string) error {
	parsed, err := v.parse(strings.TrimSpace(s))
	if err == nil {
		*v.target = parsed
	}
	return err
}

// New returns a flag that stores in target, whose present value is its default.
func New[T any](target *T, parse func(string) (T, error), format func(T) string) pflag.Value {
	return &value[T]{target: target, kind: "value", parse: parse, format: format}
}

// Text formats a value that is a string already.
func Text[T ~string](v T) string { return string(v) }

// Unshown formats a value that the help is not to show, such as a secret.
func Unshown[T any](T) string { return "" }

// NonEmpty returns a flag for a name or a path. It refuses an empty one, which is what a
// shell makes of a variable that is not set.
func NonEmpty(target *string) pflag.Value {
	return New(target, func(s string) (string, error) {
		if s == "" {
			return "", errors.New("the value is empty; give one, or leave the flag out")
		}
		return s, nil
	}, Text)
}

// Duration returns a flag for a duration that may have days.
func Duration(target *time.Duration) pflag.Value {
	return &value[time.Duration]{
		target: target, kind: "duration", parse: delay.ParseDuration, format: delay.FormatDuration,
	}
}

// PositiveDuration is [Duration] for a setting that 0 makes no sense of.
func PositiveDuration(target *time.Duration) pflag.Value {
	return &value[time.Duration]{target: target, kind: "duration", format: delay.FormatDuration,
		parse: func(s string) (time.Duration, error) {
			d, err := delay.ParseDuration(s)
			if err == nil && d < time.Millisecond {
				err = fmt.Errorf("%.40q is too short; give 1ms or more", s)
			}
			return d, err
		}}
}

// Count returns a flag for a whole number from 1 up.
func Count(target *int) pflag.Value {
	return &value[int]{target: target, kind: "number", format: strconv.Itoa, parse: func(s string) (int, error) {
		n, err := strconv.ParseInt(s, 10, 32)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("%.40q is not a whole number from 1 to %d; write it in digits alone", s, math.MaxInt32)
		}
		return int(n), nil
	}}
}

// Size returns a flag for a number of bytes, like 512MiB or 10GB.
func Size(target *int64) pflag.Value {
	format := func(n int64) string {
		if n == 0 { // it is not set
			return ""
		}
		return strings.ReplaceAll(humanize.IBytes(uint64(n)), " ", "")
	}
	return &value[int64]{target: target, kind: "size", format: format, parse: func(s string) (int64, error) {
		n, err := humanize.ParseBytes(s)
		if err != nil || n < 1 || n > math.MaxInt64 || strings.Contains(s, ",") { // "1,5GB" would be read as 15
			return 0, fmt.Errorf("%.40q is not a size above 0; write it like 512MiB or 1.5GB", s)
		}
		return int64(n), nil
	}}
}

// OneOf returns a flag for one of a few words, in any case.
func OneOf(target *string, words ...string) pflag.Value {
	return New(target, func(s string) (string, error) {
		if word := strings.ToLower(s); slices.Contains(words, word) {
			return word, nil
		}
		return "", fmt.Errorf("%.40q is not one of: %s", s, strings.Join(words, ", "))
	}, Text)
}

// Bool adds a switch that also takes the words people write in YAML and the environment.
func Bool(fs *pflag.FlagSet, target *bool, name, usage string) {
	fs.VarPF(&value[bool]{target: target, kind: "bool", parse: parseBool, format: strconv.FormatBool}, name, "",
		usage).NoOptDefVal = "true"
}

func parseBool(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true nor false", s)
}
