-- wrk ... -- FILE [NUMBER]: posts the file's lines in turn. With NUMBER, each @@@@@@@@@@@@ in a body
-- becomes a number that is never used again, counting from that one.
local requests, turn, number = {}, 0, nil
refused = 0

function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, { ["Content-Type"] = "application/json" }, body)
  end
  number = tonumber(args[2])
end

function request()
  turn = turn % #requests + 1
  if not number then return requests[turn] end
  number = number + 1
  return (requests[turn]:gsub("@@@@@@@@@@@@", string.format("%012.0f", number)))
end

function response(status)
  if status < 200 or status > 299 then refused = refused + 1 end
end

local only_thread

function setup(thread) only_thread = thread end

function done(summary)
  local errors = summary.errors
  local failed = only_thread:get("refused") + errors.connect + errors.read + errors.write + errors.timeout
  print(summary.requests, summary.duration, failed)
end
