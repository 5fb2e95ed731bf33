package upstream

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

func TestALoadThatPanicsFailsOnlyItsCallers(t *testing.T) {
	c := cache[string, int]{spawn: func(f func(context.Context)) bool {
		go f(t.Context())
		return true
	}}
	_, err := c.get(t.Context(), "key", 0, func(context.Context) (int, error) { panic("a bad answer") })
	if !strings.Contains(fmt.Sprint(err), "a bad answer") {
		t.Errorf("got %v, want the panic as an error", err)
	}
	if value, err := c.get(t.Context(), "key", 0, func(context.Context) (int, error) { return 7, nil }); value != 7 ||
		err != nil {
		t.Errorf("then got %d and %v, want 7", value, err)
	}
}
