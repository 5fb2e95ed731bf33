// The server's usual errors and notes in Chinese, by their English. Each is the start of a clause.

export default {
  "the store failed: ": "存储出现故障：",
  "the store failed, so the change may or may not have been made: ": "存储出现故障，无法确定操作是否已生效：",
  "the store failed, so more may have been changed than are counted: ": "存储出现故障，实际处理的条数可能更多：",
  "the store failed, so more may have been cancelled than are counted: ": "存储出现故障，实际取消的条数可能更多：",
  "try again": "请重试",
  "it is safe to repeat": "可以放心重试",
  "look the message up": "请查询这条消息的状态",
  "too late: it is being delivered or handed over": "为时已晚：消息正在投递或移交",
  "if the broker does not take it, it can be changed again": "如果 Broker 没有接收，还可以再修改",
  "it is due now, but ": "消息已到期，但",
  "its topic is paused, so it goes when that is resumed": "它的 Topic 已暂停，恢复后才会投递",
  "its topic is paused, so it does not go until that is resumed": "它的 Topic 已暂停，恢复后才会投递",
  "it may have been delivered already, because an earlier send of it was not confirmed":
    "此前有一次投递没有得到确认，这条消息可能已经投递",
  ", so it may arrive twice": "，因此可能重复",
  "a handover of it was not confirmed, so its broker may still deliver it at the old time":
    "此前有一次移交没有得到确认，Broker 仍可能按原定时间投递",
  "the topic is unknown to the upstream, and holds nothing": "上游没有这个 Topic，它也没有暂存消息",
  "the topic holds nothing, and no name server has said whether it exists":
    "这个 Topic 没有暂存消息，也没有 NameServer 能确认它是否存在",
  "check its name": "请核对名称",
};
