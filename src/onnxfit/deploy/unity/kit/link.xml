<!-- This version of Sentis reads its layers with BinaryFormatter, whose needs the code stripper cannot see. -->
<linker>
  <assembly fullname="Unity.Sentis" preserve="all" />
</linker>
