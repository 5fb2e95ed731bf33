//go:build integration

package rig

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	"github.com/tminus-mq/tminus/internal/adminapi"
)

// API returns a client of the server's admin address.
func (s *Tminus) API() adminapi.Client { return adminapi.Client{Base: "http://" + s.Admin} }

// PendingCommand returns `tminus pending` for this server, not yet started.
func (s *Tminus) PendingCommand(ctx context.Context, args ...string) *exec.Cmd {
	return tminusCommand(ctx, append([]string{"pending", "--admin", s.Admin}, args...))
}

// Pending runs `tminus pending`, which must succeed, and returns its standard output.
func (s *Tminus) Pending(t testing.TB, stdin string, args ...string) string {
	t.Helper()

	cmd := s.PendingCommand(t.Context(), args...)
	cmd.Stdin = strings.NewReader(stdin)
	return output(t, cmd.String(), cmd)
}
