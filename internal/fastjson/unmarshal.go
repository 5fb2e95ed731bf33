// Package fastjson reads a request's body as Apache's brokers do, with Alibaba's fastjson.
//
// That library accepts much that is not JSON, and clients in other languages depend on it:
//
//   - A key matches a field in any case, with any '_' and '-'. A boolean's key may start with "is".
//   - Strings may have single quotes, and keys none. Comments and spare commas are skipped.
//   - A number or a boolean may be quoted. A string may be written as any other value.
//   - An enum may be given by its name in any case, or by its ordinal.
//   - One object may stand for a list of one.
//
// Where the fastjson of 4.x and that of 5.x differ, a body that either reads is read.
// References ("$ref") are not resolved; 5.5.0 does not resolve them either.
package fastjson

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// Enum is a string type that stands for a Java enum. A value that it does not list is ignored.
type Enum interface {
	// Constants returns the names, in the order of their ordinals.
	Constants() []string
}

// Defaulter is a struct whose fields do not start as zero.
type Defaulter interface{ SetDefaults() }

// Unmarshal reads a document into a struct, whose fields are named by their json tags. A field may
// be a string, a boolean, a signed integer, a struct, a slice or a pointer. A null changes nothing.
func Unmarshal[T any](text []byte, into *T) error {
	l := lexer{text: bytes.TrimPrefix(text, []byte("\uFEFF"))}
	l.read(reflect.ValueOf(into).Elem())
	if l.peek() != 0 {
		l.fail("the end")
	}
	return l.err
}

// takeNull consumes the next value if it is null.
func (l *lexer) takeNull() bool {
	if l.peek() != 'n' {
		return false
	}
	start := l.pos
	if l.value() == "null" {
		return true
	}
	l.pos = start
	return false
}

// read consumes one value into v.
func (l *lexer) read(v reflect.Value) {
	if l.takeNull() {
		return
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		l.read(v.Elem())
	case reflect.Struct:
		l.readStruct(v)
	case reflect.Slice:
		l.readSlice(v)
	default:
		l.readScalar(v)
	}
}

func (l *lexer) readStruct(v reflect.Value) {
	if l.peek() != '{' {
		l.fail("an object")
		return
	}
	if d, ok := reflect.TypeAssert[Defaulter](v.Addr()); ok {
		d.SetDefaults()
	}
	l.members(func(key string) {
		if field, ok := findField(v, key); ok {
			l.read(field)
		} else {
			l.skip()
		}
	})
}

// findField looks in embedded structs too. It must match keys just as the check of permissions does.
func findField(v reflect.Value, key string) (reflect.Value, bool) {
	for declared, field := range v.Fields() {
		if declared.Anonymous {
			if inner, ok := findField(field, key); ok {
				return inner, true
			}
			continue
		}
		name, _, _ := strings.Cut(declared.Tag.Get("json"), ",")
		if name == "" {
			continue
		}
		if codec.SameKey(key, name) || field.Kind() == reflect.Bool && codec.SameKey(key, "is"+name) {
			return field, true
		}
	}
	return reflect.Value{}, false
}

func (l *lexer) readSlice(v reflect.Value) {
	v.SetZero()
	item := func() {
		if l.takeNull() {
			return
		}
		v.Grow(1)
		v.SetLen(v.Len() + 1)
		l.read(v.Index(v.Len() - 1))
	}
	if l.peek() == '[' {
		l.items(']', item)
	} else {
		item()
	}
}

func (l *lexer) readScalar(v reflect.Value) {
	text := l.value()
	enum, isEnum := reflect.TypeAssert[Enum](v)
	switch {
	case isEnum:
		for ordinal, name := range enum.Constants() {
			if text == strconv.Itoa(ordinal) || codec.SameKey(text, strings.ReplaceAll(name, "_", "")) {
				v.SetString(name)
			}
		}
	case v.Kind() == reflect.String:
		v.SetString(text)
	case text == "" || strings.EqualFold(text, "null"):
		// Java takes these for null.
	case v.Kind() == reflect.Bool:
		b, ok := parseBool(text)
		if !ok {
			l.fail(fmt.Sprintf("a boolean, not %.40q,", text))
		}
		v.SetBool(b)
	default:
		n, ok := parseInt(text)
		if !ok || v.OverflowInt(n) {
			l.fail(fmt.Sprintf("an integer of %d bits, not %.40q,", v.Type().Bits(), text))
		}
		v.SetInt(n)
	}
}

func parseBool(text string) (value, ok bool) {
	switch strings.ToLower(text) {
	case "true", "t", "y":
		return true, true
	case "false", "f", "n":
		return false, true
	}
	n, ok := parseInt(text)
	return n == 1, ok
}

// parseInt drops a fraction, commas between digits, and the letter with which Java marks a number's type.
func parseInt(text string) (n int64, ok bool) {
	switch text {
	case "true":
		return 1, true
	case "false":
		return 0, true
	}
	text = strings.TrimRight(strings.ReplaceAll(text, ",", ""), "LSBFD")
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return n, true
	}
	f, err := strconv.ParseFloat(text, 64)
	return int64(f), err == nil && f > -(1<<63) && f < 1<<63
}
