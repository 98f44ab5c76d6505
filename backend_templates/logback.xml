<!-- Cromwell's own set-up is slow to load, and attaches appenders that report to Sentry and Application Insights. -->
<configuration>
  <appender name="console" class="ch.qos.logback.core.ConsoleAppender">
    <encoder>
      <pattern>%date{yyyy-MM-dd HH:mm:ss,SSS} %-5level %msg%n</pattern>
    </encoder>
  </appender>
  <!-- Akka reports the crash of an actor here, and only the actor's name tells which workflow it served. -->
  <appender name="crashes" class="ch.qos.logback.core.ConsoleAppender">
    <encoder>
      <pattern>%date{yyyy-MM-dd HH:mm:ss,SSS} %-5level Crash of %X{akkaSource}: %msg%n</pattern>
    </encoder>
  </appender>
  <logger name="akka.actor.OneForOneStrategy" additivity="false"><appender-ref ref="crashes"/></logger>
  <logger name="hsqldb" level="WARN"/>
  <logger name="org.http4s" level="WARN"/>
  <logger name="liquibase" level="WARN"/>
  <logger name="com.zaxxer.hikari" level="WARN"/>
  <root level="INFO">
    <appender-ref ref="console"/>
  </root>
</configuration>
