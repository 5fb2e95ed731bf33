//go:build integration

package integration_test

import (
	"fmt"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// sqlValues are the values of property a, a message for each. Property b takes
// them in another order, and "" stands for a missing property.
var sqlValues = []string{
	"", "5", "5.0", "+5", "05", " 5", "-3", "0", "-0.0", "2.5", "1e2", "5d", "0x1p3", "2147483647", "3000000000",
	"9223372036854775808",
	"NaN", "Infinity", "inf", "1_0", "true", "TRUE", "false", "abc", "ABC", "it's", "西安",
}

var sqlExpressions = []string{
	"a = 5", "a <> 5", "5 = a", "a = 5L", "a = 5.0", "a = '5'", "a = 'abc'", "a <> 'abc'", "a = 'it''s'", "a = '西安'",
	"a = ''",
	"a > 2", "a >= 5", "a < 5", "a <= 5", "2 < a", "a > 2.4", "a >= .5E1", "a < 1E2", "a > 2147483647",
	"a < 3000000001", "a > 5.",
	"a = -3", "a > -3", "a > - 3.5", "a > --3", "a > +2", "a >= -2147483648", "a >= 0", "-a = 3", "-a IS NULL",
	"a = -TRUE",
	"a BETWEEN 0 AND 5", "a BETWEEN 2.5 AND 100", "a NOT BETWEEN 0 AND 5", "a BETWEEN -1 AND -5",
	"a NOT BETWEEN 5 AND 0", "a BETWEEN 0 AND b",
	"a IN ('5', 'abc')", "a NOT IN ('5', 'abc')", "(a) IN ('1', '2', '3', '4', '5', '0')",
	"a IS NULL", "a IS NOT NULL", "c IS NULL", "a = 5 IS NULL", "NULL IS NULL", "a is null or A = 5",
	"a = b", "a <> b", "a = c", "c = a", "c = d", "a > b", "a <= b", "a >= a",
	"a = TRUE", "a = false", "a <> TRUE", "TRUE = a", "TRUE", "FALSE", "NULL", "a", "NOT a", "1 = 1", "1 = TRUE",
	"'true' = TRUE", "'5' = 5",
	"NOT (a = 5)", "NOT a = 5", "NOT NOT (a > 2)", "NOT (a IN ('5'))", "(a = 5) = (b = 5)", "a = 5 = TRUE",
	"a > 2 <> FALSE",
	"a > 2 AND a < 6", "a > 2 OR a = 'abc'", "a = 'abc' OR a > 2", "NOT (a > 2 AND FALSE)", "NOT (FALSE AND a > 2)",
	"c = 1 OR a = '5'", "NOT (c = 1 OR a = '5')", "NOT (c = 1 AND a = '5')", "a = '5' OR a = '0' AND b = 'x'",
	"(a = '5' OR a = '0') AND b IS NOT NULL",
	"TAGS = 'even'", "TAGS IN ('odd') AND a IS NOT NULL", "$x_1 = 'y'", "a /* five */ = 5 -- or so\n", "\ta\r\n=\f5 ",
}

var sqlMistakes = []string{
	" ", "a =", "= 5", "(a = 5", "a = 'open", "a == 5", "a = \"5\"", "a != 5", "5", "'a'", "-a", "a = NULL",
	"NULL <> a", "TRUE = 1", "TRUE = 'true'",
	"a > 'x'", "a > TRUE", "a > NULL", "a > 1 > 0", "a BETWEEN 5 AND 1", "a BETWEEN 'a' AND 'b'",
	"a BETWEEN NULL AND 1", "a BETWEEN 1",
	"a IN ()", "a IN (1)", "a IN 'x'", "'a' IN ('a')", "a IS 5", "a = 1 AND", "a = 1 AND 2", "NOT 5", "a > 0.0",
	"a > 1e999",
	"a > 9223372036854775808", "名 = 1", "and = 1",
}

func compareSQLResults(s *side) {
	for i, a := range sqlValues {
		s.store(fmt.Sprint(i), "a", a, "b", sqlValues[(i*i+1)%len(sqlValues)], "TAGS", []string{"even", "odd"}[i%2],
			"$x_1", "y")
	}
	for _, expression := range sqlExpressions {
		// Apache lets everything through a filter that it cannot read.
		s.do(s.filterCheck(expression))
		s.note("%q matches %s", expression, s.matches(expression))
	}
}

// matches returns the values of a in the messages that pass a filter.
func (s *side) matches(expression string) string {
	reply := s.conn.Call(s.t, s.pull("expressionType", "SQL92", "subscription", expression))
	records, err := codec.ParseRecords(reply.Body)
	must(s.t, err)
	var values []string
	for _, r := range records {
		values = append(values, r.Properties.Get("a"))
	}
	return fmt.Sprintf("[%s] with code %d", strings.Join(values, "|"), reply.Code)
}

func compareSQLMistakes(s *side) {
	for _, expression := range sqlMistakes {
		reply := s.conn.Call(s.t, s.filterCheck(expression))
		if reply.Code == codec.Success {
			s.t.Errorf("%s takes %q", s.endpoint, expression)
		}
		s.note("%q gets code %d", expression, reply.Code)
	}
}

func (s *side) filterCheck(expression string) *codec.Command {
	return bodyRequest(46,
		`{"clientId":"c","group":%q,"subscriptionData":{"topic":%q,"expressionType":"SQL92","subString":%q}}`,
		s.group, s.topic, expression)
}
