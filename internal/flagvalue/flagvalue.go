// Package flagvalue makes command-line flags out of tminus's own parsers, so that a
// bad value is explained in their words.
package flagvalue

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/delay"
)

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

// Duration returns a flag for a duration that may have days.
func Duration(target *time.Duration) pflag.Value {
	return &value[time.Duration]{target: target, kind: "duration", parse: delay.ParseDuration, format: delay.FormatDuration}
}

// Bool adds a switch that also takes the words people write in YAML and the environment.
func Bool(fs *pflag.FlagSet, target *bool, name, usage string) {
	fs.VarPF(&value[bool]{target: target, kind: "bool", parse: parseBool, format: strconv.FormatBool}, name, "", usage).NoOptDefVal = "true"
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
