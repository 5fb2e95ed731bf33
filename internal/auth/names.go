package auth

import (
	"encoding/json"
	"strings"

	"github.com/tminus-mq/tminus/codec"
)

// eachName visits the strings of a JSON body, with their keys. Of a heartbeat only the
// consumers count: a producer's group needs no permission.
func eachName(req *codec.Command, visit func(key, name string) string) error {
	parts := map[string]json.RawMessage{"": req.Body}
	if req.Code == codec.Heartbeat {
		clear(parts)
		if err := json.Unmarshal(req.Body, &parts); err != nil {
			return err
		}
		delete(parts, "producerDataSet")
	}
	for _, part := range parts {
		if _, err := codec.EditStrings(part, visit); err != nil {
			return err
		}
	}
	return nil
}

var separators = strings.NewReplacer("_", "", "-", "")

// looseKey reads a key as the broker's fastjson does, to which "Consumer_Group" is "consumerGroup".
func looseKey(key string) string { return strings.ToLower(separators.Replace(key)) }
