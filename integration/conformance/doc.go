// Package conformance finds out what will break on a RocketMQ endpoint. It is what
// `tminus check` runs.
//
// Each scenario plays one feature against the endpoint, once for each client library
// that has the feature, in the way that library writes its requests. A run touches only
// topics and groups of its own, which it removes, or those that it is given.
//
// With [Config.GRPC], the scenarios are those of RocketMQ 5's gRPC clients.
//
// From a test, call [Test]. Elsewhere, call [Run] and read its [Report].
//
// The scenarios named go-client/… drive rocketmq-client-go itself. It logs to standard
// error unless told otherwise, by its package rlog or by ROCKETMQ_GO_LOG_LEVEL=fatal.
package conformance
