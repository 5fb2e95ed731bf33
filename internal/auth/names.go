package auth

import (
	"encoding/json"

	"github.com/tminus-mq/tminus/codec"
)

// eachName visits the strings of a JSON body, with their keys. Of a heartbeat only the
// consumers count: a producer's group needs no permission.
func eachName(req *codec.Command, visit func(key, name string) string) error {
	body := req.Body
	if req.Code == codec.Heartbeat {
		var heartbeat struct {
			Consumers json.RawMessage `json:"consumerDataSet"`
		}
		if err := json.Unmarshal(body, &heartbeat); err != nil || heartbeat.Consumers == nil {
			return err
		}
		body = heartbeat.Consumers
	}
	_, err := codec.EditStrings(body, visit)
	return err
}
