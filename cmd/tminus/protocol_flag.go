package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/tminus-mq/tminus/internal/flagvalue"
)

// protocolFlag adds --protocol, for bench and check.
func protocolFlag(fs *pflag.FlagSet, useGRPC *bool) {
	parse := func(s string) (bool, error) {
		if name := strings.ToLower(s); name == "grpc" || name == "remoting" {
			return name == "grpc", nil
		}
		return false, fmt.Errorf("%.40q is not a protocol; use remoting or grpc", s)
	}
	format := func(isGRPC bool) string {
		if isGRPC {
			return "grpc"
		}
		return "remoting"
	}
	fs.Var(flagvalue.New(useGRPC, parse, format), "protocol",
		"the `protocol` to speak: remoting, or grpc as RocketMQ 5's clients do")
}
