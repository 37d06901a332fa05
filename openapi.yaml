openapi: 3.1.0
info:
  title: cyp-ranker
  summary: Picks the ad list with the highest predicted click yield.
  version: 0.1.0
paths:
  /v1/rank:
    post:
      summary: Pick the best of some ad lists
      operationId: rank
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/RankRequest'
            examples:
              One ad, or two:
                value:
                  query: running shoes
                  ads:
                    example-1:
                      title: Running shoes on sale
                      body: Free delivery
                      domain: example.com
                    example-2:
                      title: Trail running shoes
                      body: Free returns
                      domain: example.org
                  lists:
                  - - example-1
                  - - example-1
                    - example-2
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/RankResponse'
        '401':
          description: Unauthorized
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '405':
          description: Method Not Allowed
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '408':
          description: Request Timeout
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '413':
          description: Content Too Large
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '415':
          description: Unsupported Media Type
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '422':
          description: Unprocessable Content
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '500':
          description: Internal Server Error
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '503':
          description: Service Unavailable
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
      security:
      - apiKey: []
  /v1/compose:
    post:
      summary: Build the best list from a pool
      operationId: compose
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/ComposeRequest'
            examples:
              The most clicks:
                value:
                  query: running shoes
                  ads:
                    example-1:
                      title: Running shoes on sale
                      body: Free delivery
                      domain: example.com
                    example-2:
                      title: Trail running shoes
                      body: Free returns
                      domain: example.org
                  candidates:
                  - example-1
                  - example-2
              The most revenue, with prices:
                value:
                  query: running shoes
                  ads:
                    example-1:
                      title: Running shoes on sale
                      body: Free delivery
                      domain: example.com
                    example-2:
                      title: Trail running shoes
                      body: Free returns
                      domain: example.org
                  candidates:
                  - example-1
                  - example-2
                  bids:
                    example-1: 0.6
                    example-2: 0.4
                  objective: revenue
                  auction:
                    rule: second_price
                    reserve: 0.1
              With a log row and an explanation:
                value:
                  query: running shoes
                  ads:
                    example-1:
                      title: Running shoes on sale
                      body: Free delivery
                      domain: example.com
                    example-2:
                      title: Trail running shoes
                      body: Free returns
                      domain: example.org
                  candidates:
                  - example-1
                  - example-2
                  log: true
                  explain: true
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ComposeResponse'
        '401':
          description: Unauthorized
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '405':
          description: Method Not Allowed
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '408':
          description: Request Timeout
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '413':
          description: Content Too Large
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '415':
          description: Unsupported Media Type
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '422':
          description: Unprocessable Content
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '500':
          description: Internal Server Error
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '503':
          description: Service Unavailable
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
      security:
      - apiKey: []
  /healthz:
    get:
      summary: The process is alive
      operationId: health
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
  /readyz:
    get:
      summary: A model is warm
      operationId: ready
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Status'
        '503':
          description: Service Unavailable
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
  /metrics:
    get:
      summary: Prometheus metrics, of all workers
      operationId: scrape
      responses:
        '200':
          description: OK
          content:
            text/plain:
              schema:
                type: string
  /v1/model:
    get:
      summary: The model in service
      operationId: model
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelInfo'
        '401':
          description: Unauthorized
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '503':
          description: Service Unavailable
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
      security:
      - apiKey: []
  /v1/admin/reload:
    post:
      summary: Check the store now
      operationId: reload
      responses:
        '200':
          description: OK
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/ModelInfo'
        '401':
          description: Unauthorized
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '503':
          description: Service Unavailable
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '404':
          description: Not Found
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
      security:
      - adminToken: []
  /v1/feedback:
    post:
      summary: Report impressions and clicks
      operationId: feedback
      requestBody:
        content:
          application/json:
            schema:
              $ref: '#/components/schemas/Feedback'
            examples:
              An impression and its click, which are stored like real ones:
                value:
                  impressions:
                  - request_id: example
                    time: '2025-03-01T12:00:00Z'
                    query: example
                    ads:
                    - example-1
                  clicks:
                  - request_id: example
                    ad_id: example-1
        required: true
      responses:
        '202':
          description: Accepted
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Accepted'
        '401':
          description: Unauthorized
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '408':
          description: Request Timeout
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '413':
          description: Content Too Large
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '415':
          description: Unsupported Media Type
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '422':
          description: Unprocessable Content
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '500':
          description: Internal Server Error
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
        '503':
          description: Service Unavailable
          content:
            application/json:
              schema:
                $ref: '#/components/schemas/Error'
      security:
      - apiKey: []
components:
  schemas:
    Accepted:
      title: Accepted
      description: How many of each the body had, repeats included.
      type: object
      properties:
        impressions:
          type: integer
        clicks:
          type: integer
        conversions:
          type: integer
      required:
      - impressions
      - clicks
      - conversions
    Ad:
      title: Ad
      description: A field that is absent or null keeps its stored value. Other fields
        are ignored.
      type: object
      properties:
        title:
          anyOf:
          - type: string
            maxLength: 2048
          - type: 'null'
          default: null
        body:
          anyOf:
          - type: string
            maxLength: 2048
          - type: 'null'
          default: null
        domain:
          anyOf:
          - type: string
            maxLength: 2048
          - type: 'null'
          default: null
        ad_group:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        campaign:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        account:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        keyword:
          anyOf:
          - type: string
            maxLength: 2048
          - type: 'null'
          default: null
        match_type:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        category:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        features:
          description: An object of values for the model's own columns, by name.
          default: null
      required: []
    Auction:
      title: Auction
      description: How to price each shown ad's click.
      type: object
      properties:
        rule:
          anyOf:
          - enum:
            - first_price
            - second_price
            - vcg
          - type: 'null'
          default: second_price
        reserve:
          description: The lowest price, for every ad or by ad id. An ad that bids
            less is not shown.
          anyOf:
          - type: number
            minimum: 0
            maximum: 1000000000000000.0
          - type: object
            propertyNames:
              maxLength: 256
              minLength: 1
            additionalProperties:
              type: number
              minimum: 0
              maximum: 1000000000000000.0
          - type: 'null'
          default: 0.0
      required: []
      additionalProperties: false
    Click:
      title: Click
      type: object
      properties:
        request_id:
          anyOf:
          - type: string
            maxLength: 256
            minLength: 1
          - type: integer
        ad_id:
          anyOf:
          - type: string
            maxLength: 256
            minLength: 1
          - type: integer
        time:
          anyOf:
          - anyOf:
            - type: string
              pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}
            - type: number
              minimum: 100000000
              maximum: 4294967296000
          - type: 'null'
          default: null
      required:
      - request_id
      - ad_id
    ComposeRequest:
      title: ComposeRequest
      type: object
      properties:
        placement:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        device:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        location:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        query:
          description: Empty for a page with no search.
          type: string
          maxLength: 2048
        ads:
          description: Text and advertiser by ad id, for ads that are new or have
            changed.
          anyOf:
          - type: object
            propertyNames:
              maxLength: 256
              minLength: 1
            additionalProperties:
              $ref: '#/components/schemas/Ad'
            maxProperties: 5000
          - type: 'null'
          default: null
        request_id:
          description: Unique to the search. `explore` needs it.
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        time:
          description: ISO 8601 or epoch. Now by default, and UTC without a zone.
          anyOf:
          - anyOf:
            - type: string
              pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}
            - type: number
              minimum: 100000000
              maximum: 4294967296000
          - type: 'null'
          default: null
        features:
          description: Values for the model's own columns, by name.
          anyOf:
          - type: object
            additionalProperties:
              anyOf:
              - type: string
              - type: integer
              - type: number
              - type: boolean
              - type: array
                items:
                  anyOf:
                  - type: string
                  - type: integer
                  - type: number
                  - type: boolean
                  - type: 'null'
              - type: 'null'
            maxProperties: 200
          - type: 'null'
          default: null
        positions:
          description: Each slot's place on the page; 1, 2, 3... by default.
          anyOf:
          - type: array
            items:
              type: integer
              minimum: 1
              maximum: 1000
            maxItems: 32
          - type: 'null'
          default: null
        bucket_key:
          description: Keeps a user on one arm of a traffic split.
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        bids:
          description: The most that each ad pays for a click.
          anyOf:
          - type: object
            propertyNames:
              maxLength: 256
              minLength: 1
            additionalProperties:
              type: number
              minimum: 0
              maximum: 1000000000000000.0
          - type: 'null'
          default: null
        objective:
          description: What to maximise; clicks by default.
          anyOf:
          - enum:
            - clicks
            - conversions
            - revenue
            - value
          - $ref: '#/components/schemas/Mix'
          - type: 'null'
          default: null
        auction:
          description: Add `prices` to `best`. `objective` must count revenue.
          anyOf:
          - $ref: '#/components/schemas/Auction'
          - type: 'null'
          default: null
        explore:
          description: Sometimes answer with a near-best list.
          anyOf:
          - type: boolean
          - $ref: '#/components/schemas/Explore'
          - type: 'null'
          default: false
        log:
          description: 'Add `log`: a row for the click log.'
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        explain:
          description: 'Add `explanation`: the parts of each slot''s score in `best`.'
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        click_scores:
          description: Add each ad's position-normalised click rate.
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        relevances:
          description: Add each ad's relevance to the query, from 0 to 1.
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        min_relevance:
          description: Show no ad whose relevance is lower.
          anyOf:
          - type: number
            minimum: 0
            maximum: 1
          - type: 'null'
          default: 0.0
        candidates:
          description: Ad ids.
          type: array
          items:
            anyOf:
            - type: string
              maxLength: 256
              minLength: 1
            - type: integer
          maxItems: 1000
          minItems: 1
        min_depth:
          description: The fewest ads to show.
          anyOf:
          - type: integer
            minimum: 0
          - type: 'null'
          default: 0
        max_depth:
          description: The most ads to show, within `positions` or else the model's.
          anyOf:
          - type: integer
            minimum: 0
          - type: 'null'
          default: null
        one_per_advertiser:
          description: Show one of the ads that share an account or domain.
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        blocked_domains:
          description: Show no ad of these domains or their subdomains.
          anyOf:
          - type: array
            items:
              type: string
              maxLength: 256
              minLength: 1
            maxItems: 10000
          - type: 'null'
          default: null
        pinned:
          description: The slot, from 1, that a candidate must have, by ad id.
          anyOf:
          - type: object
            propertyNames:
              maxLength: 256
              minLength: 1
            additionalProperties:
              type: integer
              minimum: 1
              maximum: 32
            maxProperties: 32
          - type: 'null'
          default: null
        min_click_rate:
          description: The lowest predicted click rate of any slot.
          anyOf:
          - type: number
            minimum: 0
            maximum: 1
          - type: 'null'
          default: 0.0
      required:
      - query
      - candidates
      additionalProperties: false
    ComposeResponse:
      title: ComposeResponse
      type: object
      properties:
        cold_ads:
          description: Ads with no click history.
          type: array
          items:
            type: string
        unknown_ads:
          description: Cold ads with no text or known advertiser either.
          type: array
          items:
            type: string
        ads_scored:
          type: integer
        unseen_query:
          type: boolean
        unseen_placement:
          description: The placement, if training never saw it.
          anyOf:
          - type: string
          - type: 'null'
          default: null
        unknown_features:
          description: Those that were sent, and ignored.
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
          default: null
        missing_features:
          description: The model's, that the request or any ad lacks.
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
          default: null
        model_version:
          type: string
        delta:
          description: 'With live learning: the latest change that was applied.'
          anyOf:
          - type: integer
          - type: 'null'
          default: null
        arm:
          description: Under a traffic split.
          anyOf:
          - enum:
            - active
            - candidate
          - type: 'null'
          default: null
        propensity:
          description: 'With `explore`: the chance that `best` was chosen.'
          anyOf:
          - type: number
          - type: 'null'
          default: null
        log:
          anyOf:
          - $ref: '#/components/schemas/LogRow'
          - type: 'null'
          default: null
        explanation:
          anyOf:
          - $ref: '#/components/schemas/Explanation'
          - type: 'null'
          default: null
        click_scores:
          anyOf:
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
          default: null
        relevances:
          anyOf:
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
          default: null
        best:
          $ref: '#/components/schemas/ComposedList'
        exact:
          description: Whether the best list, and its prices if it has any, are proved
            right.
          type: boolean
      required:
      - cold_ads
      - unknown_ads
      - ads_scored
      - unseen_query
      - model_version
      - best
      - exact
    ComposedList:
      title: ComposedList
      description: The list to show.
      type: object
      properties:
        ads:
          type: array
          items:
            type: string
        click_yield:
          description: Expected clicks per impression.
          type: number
        click_rates:
          description: Of each slot; null if the model cannot tell them.
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
        conversion_rates:
          description: Of each ad, given a click, if the model knows.
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        conversion_values:
          description: What each one's conversion is worth.
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        score:
          description: 'With `objective`: its value for this list.'
          anyOf:
          - type: number
          - type: 'null'
          default: null
        revenue:
          description: Expected per impression, if `objective` counts it.
          anyOf:
          - type: number
          - type: 'null'
          default: null
        conversions:
          description: Expected per impression, if `objective` counts them.
          anyOf:
          - type: number
          - type: 'null'
          default: null
        value:
          description: Their expected value, if `objective` counts it.
          anyOf:
          - type: number
          - type: 'null'
          default: null
        prices:
          description: 'With `auction`: what each ad pays for a click.'
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        charged:
          description: 'With `auction`: the expected charge per impression.'
          anyOf:
          - type: number
          - type: 'null'
          default: null
      required:
      - ads
      - click_yield
      - click_rates
    Constraints:
      title: Constraints
      description: The options of a request to compose that limit its answer.
      type: object
      properties:
        max_depth:
          type: integer
        min_depth:
          type: integer
          default: 0
        one_per_advertiser:
          type: boolean
          default: false
        blocked_domains:
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
          default: null
        pinned:
          anyOf:
          - type: object
            additionalProperties:
              type: integer
          - type: 'null'
          default: null
        min_click_rate:
          type: number
          default: 0.0
      required:
      - max_depth
    Contribution:
      title: Contribution
      description: What one family of features adds to a slot's score.
      type: object
      properties:
        name:
          type: string
        about:
          description: The values that it read here.
          type: string
        part:
          enum:
          - FM
          - IM
          - LB
        score:
          type: number
      required:
      - name
      - about
      - part
      - score
    Conversion:
      title: Conversion
      description: Those of one ad in one request are told apart by their times and
        values.
      type: object
      properties:
        request_id:
          anyOf:
          - type: string
            maxLength: 256
            minLength: 1
          - type: integer
        ad_id:
          anyOf:
          - type: string
            maxLength: 256
            minLength: 1
          - type: integer
        time:
          anyOf:
          - anyOf:
            - type: string
              pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}
            - type: number
              minimum: 100000000
              maximum: 4294967296000
          - type: 'null'
          default: null
        value:
          anyOf:
          - type: number
            minimum: 0
            maximum: 1000000000000000.0
          - type: 'null'
          default: null
      required:
      - request_id
      - ad_id
    Error:
      title: Error
      description: '`code` is for programs, `message` for people. `field` is the path
        to the offending value, if any.'
      type: object
      properties:
        code:
          type: string
        message:
          type: string
        field:
          anyOf:
          - type: string
          - type: 'null'
      required:
      - code
      - message
      - field
    Explanation:
      title: Explanation
      type: object
      properties:
        slots:
          type: array
          items:
            $ref: '#/components/schemas/SlotExplanation'
        list_score:
          description: What the paper preset adds once for the list; otherwise 0.
          type: number
      required:
      - slots
      - list_score
    Explore:
      title: Explore
      description: How often to show a list drawn evenly from the near-best ones,
        and which those are.
      type: object
      properties:
        rate:
          description: The share of requests that draw.
          type: number
          minimum: 0
          maximum: 1
          default: 0.1
        within:
          description: How far under the best score a list may be, as a share of it.
          type: number
          minimum: 0
          maximum: 1
          default: 0.3
        lists:
          description: The most lists to draw from.
          type: integer
          minimum: 1
          maximum: 1000
          default: 20
        optimism:
          description: 'With live learning: how far to favour new ads that are in
            doubt.'
          type: number
          minimum: 0
          maximum: 10
          default: 0.0
      required: []
      additionalProperties: false
    Feedback:
      title: Feedback
      type: object
      properties:
        impressions:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Impression'
          - type: 'null'
          default: null
        clicks:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Click'
          - type: 'null'
          default: null
        conversions:
          anyOf:
          - type: array
            items:
              $ref: '#/components/schemas/Conversion'
          - type: 'null'
          default: null
      required: []
      additionalProperties: false
    Impression:
      title: Impression
      description: A response's `log`, sent once its list was shown.
      type: object
      properties:
        request_id:
          anyOf:
          - type: string
            maxLength: 256
            minLength: 1
          - type: integer
        time:
          anyOf:
          - type: string
            pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}
          - type: number
            minimum: 100000000
            maximum: 4294967296000
        query:
          type: string
          maxLength: 2048
        ads:
          type: array
          items:
            anyOf:
            - type: string
              maxLength: 256
              minLength: 1
            - type: integer
          maxItems: 32
        positions:
          anyOf:
          - type: array
            items:
              type: integer
              minimum: 1
              maximum: 1000
            maxItems: 32
          - type: 'null'
          default: null
        offered_positions:
          anyOf:
          - type: array
            items:
              type: integer
              minimum: 1
              maximum: 1000
            maxItems: 32
          - type: 'null'
          default: null
        click_rates:
          anyOf:
          - type: array
            items:
              type: number
              minimum: 0
              maximum: 1
          - type: 'null'
          default: null
        ad_propensities:
          anyOf:
          - type: array
            items:
              type: number
              minimum: 0
              maximum: 1
          - type: 'null'
          default: null
        prices:
          anyOf:
          - type: array
            items:
              type: number
              minimum: 0
              maximum: 1000000000000000.0
          - type: 'null'
          default: null
        delta:
          anyOf:
          - type: integer
            minimum: 0
            exclusiveMaximum: 9007199254740992
          - type: 'null'
          default: null
        propensity:
          anyOf:
          - type: number
            exclusiveMinimum: 0
            maximum: 1
          - type: 'null'
          default: null
        placement:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        device:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        location:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        features:
          anyOf:
          - type: object
            additionalProperties:
              anyOf:
              - type: string
              - type: integer
              - type: number
              - type: boolean
              - type: array
                items:
                  anyOf:
                  - type: string
                  - type: integer
                  - type: number
                  - type: boolean
                  - type: 'null'
              - type: 'null'
            maxProperties: 200
          - type: 'null'
          default: null
        ad_features:
          anyOf:
          - description: What was sent for each of `ads`.
            anyOf:
            - type: array
              items:
                type: object
            - type: 'null'
          - type: 'null'
          default: null
        ad_texts:
          anyOf:
          - description: The text that was sent for each of `ads`.
            anyOf:
            - type: array
              items:
                anyOf:
                - $ref: '#/components/schemas/Ad'
                - type: 'null'
            - type: 'null'
          - type: 'null'
          default: null
        model_version:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        arm:
          anyOf:
          - description: From the service.
            anyOf:
            - enum:
              - active
              - candidate
            - type: 'null'
          - type: 'null'
          default: null
        bucket_key:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        candidate_share:
          anyOf:
          - description: Of the traffic split, if the key took part in one.
            anyOf:
            - type: number
            - type: 'null'
          - type: 'null'
          default: null
        lists:
          anyOf:
          - type: array
            items:
              type: array
              items:
                type: string
          - type: 'null'
          default: null
        candidates:
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
          default: null
        offered_features:
          anyOf:
          - description: And for the other ads, by id.
            anyOf:
            - type: object
            - type: 'null'
          - type: 'null'
          default: null
        bids:
          anyOf:
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
          default: null
        objective:
          anyOf:
          - description: Always as weights, so that the column has one type.
            anyOf:
            - $ref: '#/components/schemas/Mix'
            - type: 'null'
          - type: 'null'
          default: null
        constraints:
          anyOf:
          - $ref: '#/components/schemas/Constraints'
          - type: 'null'
          default: null
        min_relevance:
          anyOf:
          - type: number
          - type: 'null'
          default: null
        auction:
          anyOf:
          - $ref: '#/components/schemas/LoggedAuction'
          - type: 'null'
          default: null
        clicks:
          description: Those known already, for each of `ads`.
          anyOf:
          - type: array
            items:
              type: integer
              minimum: 0
          - type: 'null'
          default: null
      required:
      - request_id
      - time
      - query
      - ads
    LogRow:
      title: LogRow
      description: A row of a click log, once `clicks` is added.
      type: object
      properties:
        placement:
          anyOf:
          - type: string
          - type: 'null'
        device:
          anyOf:
          - type: string
          - type: 'null'
        location:
          anyOf:
          - type: string
          - type: 'null'
        request_id:
          description: The request's, or a new one if it had none.
          type: string
        time:
          type: string
        query:
          type: string
        features:
          anyOf:
          - type: object
            additionalProperties:
              anyOf:
              - type: string
              - type: integer
              - type: number
              - type: boolean
              - type: array
                items:
                  anyOf:
                  - type: string
                  - type: integer
                  - type: number
                  - type: boolean
                  - type: 'null'
              - type: 'null'
            maxProperties: 200
          - type: 'null'
          default: null
        ads:
          description: The list to show.
          type: array
          items:
            type: string
        positions:
          anyOf:
          - type: array
            items:
              type: integer
          - type: 'null'
          default: null
        ad_features:
          description: What was sent for each of `ads`.
          anyOf:
          - type: array
            items:
              type: object
          - type: 'null'
          default: null
        ad_texts:
          description: The text that was sent for each of `ads`.
          anyOf:
          - type: array
            items:
              anyOf:
              - $ref: '#/components/schemas/Ad'
              - type: 'null'
          - type: 'null'
          default: null
        click_rates:
          description: As predicted for each of `ads`.
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        propensity:
          type: number
        ad_propensities:
          description: 'With `explore`: the chance that each of `ads` was shown, in
            any slot.'
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        model_version:
          type: string
        delta:
          description: 'With live learning: the latest change that was applied.'
          anyOf:
          - type: integer
          - type: 'null'
          default: null
        arm:
          description: From the service.
          anyOf:
          - enum:
            - active
            - candidate
          - type: 'null'
          default: null
        bucket_key:
          anyOf:
          - type: string
          - type: 'null'
          default: null
        candidate_share:
          description: Of the traffic split, if the key took part in one.
          anyOf:
          - type: number
          - type: 'null'
          default: null
        lists:
          anyOf:
          - type: array
            items:
              type: array
              items:
                type: string
          - type: 'null'
          default: null
        candidates:
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
          default: null
        offered_features:
          description: And for the other ads, by id.
          anyOf:
          - type: object
          - type: 'null'
          default: null
        offered_positions:
          description: The request's, if some stayed empty.
          anyOf:
          - type: array
            items:
              type: integer
          - type: 'null'
          default: null
        bids:
          anyOf:
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
          default: null
        objective:
          description: Always as weights, so that the column has one type.
          anyOf:
          - $ref: '#/components/schemas/Mix'
          - type: 'null'
          default: null
        constraints:
          anyOf:
          - $ref: '#/components/schemas/Constraints'
          - type: 'null'
          default: null
        min_relevance:
          anyOf:
          - type: number
          - type: 'null'
          default: null
        auction:
          anyOf:
          - $ref: '#/components/schemas/LoggedAuction'
          - type: 'null'
          default: null
        prices:
          description: 'With `auction`: what each of `ads` pays a click.'
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
      required:
      - placement
      - device
      - location
      - request_id
      - time
      - query
      - ads
      - propensity
      - model_version
    LoggedAuction:
      title: LoggedAuction
      description: A request's `auction`. Reserves by ad have a key of their own,
        so that each column has one type.
      type: object
      properties:
        rule:
          enum:
          - first_price
          - second_price
          - vcg
        reserve:
          type: number
          default: 0.0
        reserves:
          anyOf:
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
          default: null
      required:
      - rule
    Mix:
      title: Mix
      description: Maximises a weighted sum of what one impression is expected to
        bring.
      type: object
      properties:
        clicks:
          type: number
          minimum: 0
          maximum: 1000000000000000.0
          default: 0.0
        revenue:
          type: number
          minimum: 0
          maximum: 1000000000000000.0
          default: 0.0
        conversions:
          type: number
          minimum: 0
          maximum: 1000000000000000.0
          default: 0.0
        value:
          description: The weight of the conversions' value.
          type: number
          minimum: 0
          maximum: 1000000000000000.0
          default: 0.0
      required: []
      additionalProperties: false
    ModelInfo:
      title: ModelInfo
      description: The active model. `problems` says why the service is not in step
        with its store, if it is not.
      type: object
      properties:
        model_version:
          type: string
        delta:
          anyOf:
          - type: integer
          - type: 'null'
        published:
          type: string
        max_depth:
          type: integer
        manifest:
          type: object
        candidate_version:
          anyOf:
          - type: string
          - type: 'null'
        problems:
          type: array
          items:
            type: string
      required:
      - model_version
      - delta
      - published
      - max_depth
      - manifest
      - candidate_version
      - problems
    RankRequest:
      title: RankRequest
      type: object
      properties:
        placement:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        device:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        location:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        query:
          description: Empty for a page with no search.
          type: string
          maxLength: 2048
        ads:
          description: Text and advertiser by ad id, for ads that are new or have
            changed.
          anyOf:
          - type: object
            propertyNames:
              maxLength: 256
              minLength: 1
            additionalProperties:
              $ref: '#/components/schemas/Ad'
            maxProperties: 5000
          - type: 'null'
          default: null
        request_id:
          description: Unique to the search. `explore` needs it.
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        time:
          description: ISO 8601 or epoch. Now by default, and UTC without a zone.
          anyOf:
          - anyOf:
            - type: string
              pattern: ^[0-9]{4}-[0-9]{2}-[0-9]{2}
            - type: number
              minimum: 100000000
              maximum: 4294967296000
          - type: 'null'
          default: null
        features:
          description: Values for the model's own columns, by name.
          anyOf:
          - type: object
            additionalProperties:
              anyOf:
              - type: string
              - type: integer
              - type: number
              - type: boolean
              - type: array
                items:
                  anyOf:
                  - type: string
                  - type: integer
                  - type: number
                  - type: boolean
                  - type: 'null'
              - type: 'null'
            maxProperties: 200
          - type: 'null'
          default: null
        positions:
          description: Each slot's place on the page; 1, 2, 3... by default.
          anyOf:
          - type: array
            items:
              type: integer
              minimum: 1
              maximum: 1000
            maxItems: 32
          - type: 'null'
          default: null
        bucket_key:
          description: Keeps a user on one arm of a traffic split.
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        bids:
          description: The most that each ad pays for a click.
          anyOf:
          - type: object
            propertyNames:
              maxLength: 256
              minLength: 1
            additionalProperties:
              type: number
              minimum: 0
              maximum: 1000000000000000.0
          - type: 'null'
          default: null
        objective:
          description: What to maximise; clicks by default.
          anyOf:
          - enum:
            - clicks
            - conversions
            - revenue
            - value
          - $ref: '#/components/schemas/Mix'
          - type: 'null'
          default: null
        auction:
          description: Add `prices` to `best`. `objective` must count revenue.
          anyOf:
          - $ref: '#/components/schemas/Auction'
          - type: 'null'
          default: null
        explore:
          description: Sometimes answer with a near-best list.
          anyOf:
          - type: boolean
          - $ref: '#/components/schemas/Explore'
          - type: 'null'
          default: false
        log:
          description: 'Add `log`: a row for the click log.'
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        explain:
          description: 'Add `explanation`: the parts of each slot''s score in `best`.'
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        click_scores:
          description: Add each ad's position-normalised click rate.
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        relevances:
          description: Add each ad's relevance to the query, from 0 to 1.
          anyOf:
          - type: boolean
          - type: 'null'
          default: false
        min_relevance:
          description: Show no ad whose relevance is lower.
          anyOf:
          - type: number
            minimum: 0
            maximum: 1
          - type: 'null'
          default: 0.0
        lists:
          description: Ad ids, top first.
          type: array
          items:
            type: array
            items:
              anyOf:
              - type: string
                maxLength: 256
                minLength: 1
              - type: integer
            maxItems: 32
          maxItems: 10000
          minItems: 1
      required:
      - query
      - lists
      additionalProperties: false
    RankResponse:
      title: RankResponse
      type: object
      properties:
        cold_ads:
          description: Ads with no click history.
          type: array
          items:
            type: string
        unknown_ads:
          description: Cold ads with no text or known advertiser either.
          type: array
          items:
            type: string
        ads_scored:
          type: integer
        unseen_query:
          type: boolean
        unseen_placement:
          description: The placement, if training never saw it.
          anyOf:
          - type: string
          - type: 'null'
          default: null
        unknown_features:
          description: Those that were sent, and ignored.
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
          default: null
        missing_features:
          description: The model's, that the request or any ad lacks.
          anyOf:
          - type: array
            items:
              type: string
          - type: 'null'
          default: null
        model_version:
          type: string
        delta:
          description: 'With live learning: the latest change that was applied.'
          anyOf:
          - type: integer
          - type: 'null'
          default: null
        arm:
          description: Under a traffic split.
          anyOf:
          - enum:
            - active
            - candidate
          - type: 'null'
          default: null
        propensity:
          description: 'With `explore`: the chance that `best` was chosen.'
          anyOf:
          - type: number
          - type: 'null'
          default: null
        log:
          anyOf:
          - $ref: '#/components/schemas/LogRow'
          - type: 'null'
          default: null
        explanation:
          anyOf:
          - $ref: '#/components/schemas/Explanation'
          - type: 'null'
          default: null
        click_scores:
          anyOf:
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
          default: null
        relevances:
          anyOf:
          - type: object
            additionalProperties:
              type: number
          - type: 'null'
          default: null
        best:
          $ref: '#/components/schemas/RankedList'
        click_yields:
          description: Of each list, in order.
          type: array
          items:
            type: number
        scores:
          description: 'With `objective`: its value for each list.'
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
      required:
      - cold_ads
      - unknown_ads
      - ads_scored
      - unseen_query
      - model_version
      - best
      - click_yields
    RankedList:
      title: RankedList
      description: The list to show.
      type: object
      properties:
        ads:
          type: array
          items:
            type: string
        click_yield:
          description: Expected clicks per impression.
          type: number
        click_rates:
          description: Of each slot; null if the model cannot tell them.
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
        conversion_rates:
          description: Of each ad, given a click, if the model knows.
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        conversion_values:
          description: What each one's conversion is worth.
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        score:
          description: 'With `objective`: its value for this list.'
          anyOf:
          - type: number
          - type: 'null'
          default: null
        revenue:
          description: Expected per impression, if `objective` counts it.
          anyOf:
          - type: number
          - type: 'null'
          default: null
        conversions:
          description: Expected per impression, if `objective` counts them.
          anyOf:
          - type: number
          - type: 'null'
          default: null
        value:
          description: Their expected value, if `objective` counts it.
          anyOf:
          - type: number
          - type: 'null'
          default: null
        prices:
          description: 'With `auction`: what each ad pays for a click.'
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
          default: null
        charged:
          description: 'With `auction`: the expected charge per impression.'
          anyOf:
          - type: number
          - type: 'null'
          default: null
        index:
          description: Its place in `lists`; null if `min_relevance` bars them all.
          anyOf:
          - type: integer
          - type: 'null'
      required:
      - ads
      - click_yield
      - click_rates
      - index
    SlotExplanation:
      title: SlotExplanation
      type: object
      properties:
        ad:
          type: string
        click_rate:
          anyOf:
          - type: number
          - type: 'null'
        score:
          description: The sum of `parts`. The click rate is its logistic.
          type: number
        parts:
          description: LB (biases), FM (features) and IM (query-ad interaction).
          type: object
          additionalProperties:
            type: number
        features:
          description: The largest, whatever their sign.
          type: array
          items:
            $ref: '#/components/schemas/Contribution'
        topics:
          description: The ad's largest topics, from its text.
          type: array
          items:
            $ref: '#/components/schemas/Topic'
      required:
      - ad
      - click_rate
      - score
      - parts
      - features
      - topics
    Status:
      title: Status
      type: object
      properties:
        status:
          type: string
      required:
      - status
    Topic:
      title: Topic
      type: object
      properties:
        words:
          type: array
          items:
            type: string
        weight:
          type: number
      required:
      - words
      - weight
  securitySchemes:
    apiKey:
      type: http
      scheme: bearer
      description: CYP_API_KEY, if it is set.
    adminToken:
      type: http
      scheme: bearer
      description: CYP_ADMIN_TOKEN.
