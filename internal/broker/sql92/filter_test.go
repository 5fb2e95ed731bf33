package sql92

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/codec"
)

var message = codec.ParseProperties(strings.NewReplacer("=", "\x01", ";", "\x02").Replace(
	"n=5;same=5.0;price=2.5;big=3000000000;padded= 7 ;city=Xi'an;flag=TRUE;nan=NaN;negative=-3"))

// outcome tells false from unknown and failure, which both stay false under NOT.
func outcome(t *testing.T, expression string) string {
	t.Helper()
	for want, text := range map[string]string{"true": expression, "false": "NOT (" + expression + "\n)"} {
		f, err := Compile(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if f.Match(message) {
			return want
		}
	}
	return "neither"
}

func TestOutcomes(t *testing.T) {
	for want, expressions := range map[string][]string{
		"true": {
			"n = 5", "n = '5'", "5 = n", "n <> 6", "n >= 5 and n <= 5", "n < 5.5", "price > .2E1", "big > 2147483648L",
			"n BETWEEN 5 AND 6", "n NOT BETWEEN 6 AND 7", "negative = -3", "negative < - + 2", "n >= same",
			"padded = 7.0", "nan > 1e308",
			"city = 'Xi''an'", "city IN ('a', 'Xi''an')", "city NOT IN ('a')", "flag = TRUE", "city = FALSE", "TRUE",
			"missing IS NULL", "n IS NOT NULL", "missing = absent", "missing = 1 OR n = 5", "n = 5 OR city > 1",
			"n = 1 AND n = 2 OR n = 5", "/* why */ n = 5 -- because\n", "(n = 5) = TRUE", "-n IS NULL",
		},
		"false": {
			"n = 6", "n = same", "n > 5", "n BETWEEN 6 AND 7", "city IN ('a')", "n IS NULL", "n = missing", "flag",
			"FALSE",
			"missing = 1 AND n = 6", "n = 6 AND city > 1", "NOT n = 5",
		},
		"neither": {
			"missing = 1", "missing <> 1", "missing > 1", "missing IN ('a')", "missing NOT IN ('a')",
			"missing IS NOT NULL OR NULL AND n = 5 AND missing",
			"city > 1", "price > 1", "big > 1", "padded = 7", "city > n", "city > 1 OR n = 5", "TRUE = flag", "N = 5",
		},
	} {
		for _, expression := range expressions {
			if got := outcome(t, expression); got != want {
				t.Errorf("%s is %s, want %s", expression, got, want)
			}
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for expression, want := range map[string]string{
		"":                          "it ends where",
		"a LIKE 'x%'":               `at byte 2: found "LIKE"`,
		"a != 1":                    "not-equal is <>",
		`a = "x"`:                   "single quotes",
		"a = 'x":                    "cannot read",
		"(a = 1":                    "where ) should follow",
		"a = NULL":                  "write IS NULL",
		"a > 'x'":                   "only numbers",
		"a IN (1)":                  `found "1"`,
		"1 IN ('a')":                "name of a property",
		"a NOT NULL":                "want IN or BETWEEN",
		"a BETWEEN 2 AND 1":         "lower limit first",
		"a = 1 AND 2":               "want a condition",
		"TRUE = 1":                  "cannot be compared",
		"a > 0.0":                   "write 0",
		"a > 1e999":                 "too large",
		"a > 9223372036854775808":   "64 bits",
		strings.Repeat("(", 1000):   "limit of 64 levels",
		strings.Repeat("-", 1000):   "limit of 64 levels",
		strings.Repeat("a", 16_385): "16385 bytes, and the limit is 16384",
	} {
		if _, err := Compile(expression); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q in it", expression, err, want)
		}
	}
}

func TestTheLimitsThemselvesAreAllowed(t *testing.T) {
	for _, expression := range []string{
		strings.Repeat("(", MaxDepth) + "n = 5" + strings.Repeat(")", MaxDepth),
		fmt.Sprintf("%*s", MaxLength, strings.Repeat("n=1 OR ", 2300)+"n=5"),
	} {
		if f, err := Compile(expression); err != nil || !f.Match(message) {
			t.Errorf("%.40s: no match, or %v", expression, err)
		}
	}
}

func FuzzCompile(f *testing.F) {
	for _, seed := range []string{
		"a BETWEEN -1 AND 2.5e3 OR b NOT IN ('x', 'y''z')", "NOT (a IS NOT NULL AND b <> TRUE) /* c */ -- d\n",
		"a >= b", "a = 10L",
	} {
		f.Add(seed, "1", "0x1p3")
	}
	f.Fuzz(func(t *testing.T, expression, a, b string) {
		filter, err := Compile(expression)
		if err != nil {
			if !errors.Is(err, ErrInvalid) {
				t.Fatal(err)
			}
			return
		}
		properties := codec.Pairs{{Name: "a", Value: a}, {Name: "b", Value: b}}
		matches := filter.Match(properties)
		// Wrapping may pass a limit.
		if opposite, err := Compile("NOT (" + expression + ")"); err == nil && matches && opposite.Match(properties) {
			t.Errorf("%q and its opposite are both true of %q", expression, properties)
		}
	})
}
