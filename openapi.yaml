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
components:
  schemas:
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
      required: []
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
    ModelInfo:
      title: ModelInfo
      description: The active model. `problems` says why the service is not in step
        with its store, if it is not.
      type: object
      properties:
        model_version:
          type: string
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
      - published
      - max_depth
      - manifest
      - candidate_version
      - problems
    RankRequest:
      title: RankRequest
      type: object
      properties:
        query:
          type: string
          maxLength: 2048
        ads:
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
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        time:
          anyOf:
          - type: string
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
        bucket_key:
          anyOf:
          - type: string
            maxLength: 256
          - type: integer
          - type: 'null'
          default: null
        lists:
          type: array
          items:
            type: array
            items:
              anyOf:
              - type: string
                maxLength: 256
                minLength: 1
              - type: integer
            maxItems: 10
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
          type: array
          items:
            type: string
        unknown_ads:
          type: array
          items:
            type: string
        ads_scored:
          type: integer
        unseen_query:
          type: boolean
        model_version:
          type: string
        arm:
          anyOf:
          - enum:
            - active
            - candidate
          - type: 'null'
          default: null
        best:
          $ref: '#/components/schemas/RankedList'
        click_yields:
          type: array
          items:
            type: number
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
      type: object
      properties:
        ads:
          type: array
          items:
            type: string
        click_yield:
          type: number
        click_rates:
          anyOf:
          - type: array
            items:
              type: number
          - type: 'null'
        index:
          type: integer
      required:
      - ads
      - click_yield
      - click_rates
      - index
    Status:
      title: Status
      type: object
      properties:
        status:
          type: string
      required:
      - status
  securitySchemes:
    apiKey:
      type: http
      scheme: bearer
      description: CYP_API_KEY, if it is set.
    adminToken:
      type: http
      scheme: bearer
      description: CYP_ADMIN_TOKEN.
