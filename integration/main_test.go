//go:build integration

// Package integration_test drives the tminus binary with unmodified clients, in
// front of real Apache brokers. Run it with `make integration`.
//
// Tests that bound lateness or load the machine run one at a time; the rest
// call t.Parallel and run together afterwards.
package integration_test

import (
	"os"
	"testing"

	"github.com/tminus-mq/tminus/integration/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }
